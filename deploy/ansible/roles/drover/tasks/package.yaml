- name: Make a place for the package
  ansible.builtin.file: {path: /var/cache/drover, state: directory, mode: "0755"}

- name: Copy the package
  ansible.builtin.copy: {src: "{{ drover_package }}", dest: /var/cache/drover/, mode: "0644"}
  register: drover_copy

- name: Look for the program
  ansible.builtin.stat: {path: /usr/bin/drover}
  register: drover_program

- name: Install the package
  ansible.builtin.command:
    argv: "{{ (['dpkg', '-i'] if drover_package.endswith('.deb') else ['rpm', '-U', '--replacepkgs']) + [drover_copy.dest] }}"
  when: drover_copy is changed or not drover_program.stat.exists
  changed_when: true
