# deploy/package/build stages the files, and passes drover_version and drover_root.

%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global _build_id_links none
%global __os_install_post %{nil}
%global _binary_payload w6.gzdio

Name: drover
Version: %{drover_version}
Release: 1
Summary: Cluster workload manager that answers to Slurm's commands
License: Apache-2.0
# Only drover-probe needs libibverbs, and the rest works without it.
AutoReqProv: no
Requires: glibc >= 2.28
Recommends: libibverbs
Suggests: pmix
Suggests: opensm

%description
Drover queues and runs jobs on many machines, loses none that it has accepted,
and takes broken nodes out of service by itself. `drover setup` starts a cluster.

%install
cp -a %{drover_root}/usr %{buildroot}/

%post
/usr/lib/drover/after-change installed

%preun
[ "$1" != 0 ] || /usr/lib/drover/after-change removing

%files
/usr/bin/*
/usr/lib/drover
/usr/lib/systemd/system/*
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
/usr/share/drover
%doc /usr/share/doc/drover
%doc /usr/share/man/man1/*
