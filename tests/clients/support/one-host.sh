# shellcheck shell=bash
# What the MPI libraries need when all the nodes are one host.

# Keep every transport on loopback, and stop Open MPI from looking up node names.
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_if_base_do_not_resolve=1
# MPICH 4.0.2 sometimes hangs in MPI_Finalize when UCX has only TCP, under any launcher: allow shared memory.
export UCX_NET_DEVICES=lo UCX_TLS=sm,tcp,self
# Test machines often run as root and have fewer cores than ranks.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none OMP_WAIT_POLICY=passive
# Under mpirun, Open MPI's shared-memory transport crashes when several nodes are one host: use TCP.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self
