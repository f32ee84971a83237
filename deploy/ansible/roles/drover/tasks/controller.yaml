- name: Write the configuration
  ansible.builtin.copy: {content: "{{ drover_config }}", dest: /etc/drover/drover.toml, mode: "0600"}
  when: drover_config != ""
  no_log: true
  notify: Apply the configuration

- name: Start the controller, and get a token
  ansible.builtin.command:
    argv: "{{ ['drover', 'setup', '--no-jobs', '--json'] + (['--address', drover_controller_address] if drover_controller_address else []) }}"
  register: drover_setup
  changed_when: "'is started' in drover_setup.stderr"
  no_log: true
