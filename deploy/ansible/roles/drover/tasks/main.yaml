- name: Install the package
  ansible.builtin.include_tasks: package.yaml
  when: drover_package != ""

- name: Make the directory for settings
  ansible.builtin.file: {path: /etc/drover, state: directory, mode: "0755"}

- name: Start the controller
  ansible.builtin.include_tasks: controller.yaml
  when: "'drover_controller' in group_names"

- name: Join the cluster
  ansible.builtin.include_tasks: member.yaml
  when: "'drover_nodes' in group_names or 'drover_login_hosts' in group_names"
