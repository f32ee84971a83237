# shellcheck shell=bash
# Both MPIs inside an Apptainer image, which is put together from this host's files.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
conda apptainer apptainer
# For root, Apptainer would ask for every capability, which a test machine may not have.
export APPTAINER_CONFIGDIR=$PWD/apptainer APPTAINER_NO_PRIVS=1

# Open MPI, PMIx and UCX load most of themselves as plug-ins, which ldd does not list.
mkdir -p root/{etc,opt,tmp,var/tmp,proc,sys,dev}
for mpi in openmpi mpich; do build $mpi && mv ring root/opt/ring-$mpi; done
plugins=(/usr/lib/*/openmpi/lib/openmpi3 /usr/lib/*/pmix2/lib/pmix /usr/lib/*/ucx)
cp -rL --parents /bin/sh "${plugins[@]}" /usr/share/openmpi root
find /bin/sh root/opt "${plugins[@]}" ! -type d ! -name '*.la' ! -name '*.a' -print0 | xargs -0 ldd |
    awk '$2 == "=>" && $3 ~ /^\// { print $3 } $1 ~ /^\// && $2 ~ /^\(/ { print $1 }' | sort -u | xargs cp -L --parents -t root
touch root/etc/{passwd,group,hosts,resolv.conf}
# An ordinary user needs FUSE for an image file. The directory is an image too.
image=root
if [ -w /dev/fuse ]; then
    image=image.sif
    apptainer -q build --mksquashfs-args -no-compression $image root
fi
[ "$(apptainer -q exec $image sh -c 'echo /usr/bin/mpi*')" = '/usr/bin/mpi*' ] || fail "no container that hides the host"

# Without root each container has a user namespace of its own, and cannot read another's memory. --sharens gives a
# node's ranks the same one.
for mpi in openmpi mpich; do
    OMPI_MCA_btl=vader,self srun -t 3 -N 1 -n 4 apptainer -q exec --sharens $image /opt/ring-$mpi | tee $mpi-shm.out
    expect_ring $mpi-shm.out 4 1
done

# UCX sees that these nodes are one host, and would try that between them too.
export UCX_TLS=posix,self UCX_POSIX_USE_PROC_LINK=n
for mpi in openmpi mpich; do
    batch $mpi.out -N 2 --ntasks-per-node 2 <<<"srun apptainer -q exec $image /opt/ring-$mpi"
    expect_ring $mpi.out 4 2
    # A local cluster keeps its files under /tmp, which a container sees. A real node's are out of its sight.
    srun -t 3 -N 2 -n 4 apptainer -q exec --no-mount tmp,home --writable-tmpfs $image /opt/ring-$mpi | tee $mpi-apart.out
    expect_ring $mpi-apart.out 4 2
done
