"""`ssae` under FSDP on the CPU. accelerate offers it on accelerators only; torch runs it anywhere."""

import sys

from accelerate import Accelerator, DistributedType, FullyShardedDataParallelPlugin
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, _fully_shard

from ssae.cli.main import main
from ssae.training import optimization


class Sharding(Accelerator):
    def __init__(self, **options):
        super().__init__(**options)
        self.state.distributed_type = DistributedType.FSDP
        self.state.fsdp_plugin = FullyShardedDataParallelPlugin(
            fsdp_version=2, auto_wrap_policy="transformer_based_wrap", reshard_after_forward=True
        )
        mesh = init_device_mesh("cpu", (self.num_processes,))
        _fully_shard._fsdp_init._init_default_fully_shard_mesh = lambda: mesh

    def prepare(self, model, optimizer):
        prepared = super().prepare(model, optimizer)
        assert sum(isinstance(module, FSDPModule) for module in model.modules()) > 2
        return prepared


optimization.Accelerator = Sharding
sys.exit(main())
