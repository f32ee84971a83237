- name: Write the agent's options
  ansible.builtin.copy: {content: "DROVER_OPTIONS={{ drover_agent_options }}\n", dest: /etc/drover/agent.env, mode: "0644"}
  when: "'drover_login_hosts' not in group_names"
  notify: Restart the agent

- name: Join
  vars:
    drover_invitation: "{{ hostvars[groups['drover_controller'][0]].drover_setup.stdout | from_json }}"
  ansible.builtin.command:
    argv: "{{ ['drover', 'join', '--controller', drover_invitation.controller, '--token-file', '/dev/stdin']
      + (['--login-host'] if 'drover_login_hosts' in group_names else []) }}"
    stdin: "{{ drover_invitation.token }}"
  register: drover_join
  changed_when: "'is started' in drover_join.stderr"
