"""The sparsity controller."""

from dataclasses import dataclass

from ssae.training.training_config import TrainConfig


@dataclass
class Controller:
    """Eq. 7: after each window, move the weight of the L1 loss by a fixed factor toward the target."""

    weight: float
    l1_sum: float = 0.0
    updates: int = 0

    def observe(self, l1: float, config: TrainConfig) -> None:
        self.l1_sum += l1
        self.updates += 1
        if self.updates == config.controller_window:
            mean = self.l1_sum / self.updates
            sign = (mean > config.l1_target) - (mean < config.l1_target)
            moved = self.weight * (1 + config.controller_rate * sign)
            self.weight = min(max(moved, config.min_sparsity_weight), config.max_sparsity_weight)
            self.l1_sum, self.updates = 0.0, 0
