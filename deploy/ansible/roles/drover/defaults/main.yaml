# A .deb or an .rpm on the machine that runs Ansible. Without one, Drover must be installed already.
drover_package: ""
# The text of drover.toml. Without one, the controller's file is left as it is.
drover_config: ""
# By which the others reach the controller. Without one, it chooses its first wired address.
drover_controller_address: ""
# Such as "--cpus 60 --mem 250G". It applies where systemd runs the agent.
drover_agent_options: ""
