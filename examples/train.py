"""Fits y = 3x + 1. Each worker has data of its own, and their gradients are averaged."""

import torch
import torch.distributed as dist
import torch.distributed.nn  # If left to be imported later, it keeps the process group for ever.

dist.init_process_group("gloo")  # "nccl" for GPUs.
torch.manual_seed(dist.get_rank())
x = torch.randn(256, 1)
y = 3 * x + 1

line = torch.nn.Linear(1, 1)
model = torch.nn.parallel.DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(100):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()

if dist.get_rank() == 0:
    print(f"{dist.get_world_size()} workers found y = {line.weight.item():.2f}x + {line.bias.item():.2f}")

# Gloo's threads end only when nothing holds the group, and one that is left can abort Python as it exits.
del model
dist.destroy_process_group()
