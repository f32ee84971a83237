- name: Apply the configuration
  ansible.builtin.command: drover scontrol reconfigure
  changed_when: true

# Its jobs go on.
- name: Restart the agent
  ansible.builtin.systemd:
    name: drover-agent
    state: restarted
  when: ansible_service_mgr == "systemd"
