# shellcheck shell=bash
# examples/torchrun.sbatch, with conda-forge's PyTorch.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
conda torch 'pytorch=*=cpu_generic*'
# PyTorch looks up the name of each peer's address, only to log it: ask no DNS server.
export GLOO_SOCKET_IFNAME=lo RES_OPTIONS=attempts:0
cp "$examples/train.py" .
example torchrun
grep -qx '4 workers found y = 3.00x + 1.00' torchrun.out || fail "the model was not trained by four workers"
