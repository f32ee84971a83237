# ansible-playbook -i inventory.ini cluster.yaml -e drover_package=/PATH/drover.deb
- name: Make a Drover cluster
  hosts: drover_controller:drover_nodes:drover_login_hosts
  become: true
  roles: [drover]
