"""Importance sampling of correlation matrices, by the entries below their diagonals."""

from dataclasses import dataclass, replace

import numpy as np

from auxo.cmdstan.run import Data, Draws, Model
from auxo.sampling.modes import Mode

NEARLY_SINGULAR = 1e-8  # Stan refuses a whole batch for one matrix that it cannot factorise


@dataclass(frozen=True)
class FreeCorrelations:
    """A model whose parameter `name`, an array of correlation matrices, is given by its free entries."""

    model: Model
    name: str
    size: int

    def packed(self, mode: Mode) -> Mode:
        def free(values: Draws) -> Draws:
            rows, columns = np.tril_indices(self.size, -1)
            return values | {self.name: values[self.name][..., rows, columns]}

        return replace(mode, point=free(mode.point), draws=mode.draws and free(mode.draws))

    def generate(self, parameters: Draws, changes: Data | None = None) -> Draws:
        """The model's outputs and the whole matrices. Entries that make no such matrix have no density."""
        rows, columns = np.tril_indices(self.size, -1)
        matrices = np.tile(np.eye(self.size), (*parameters[self.name].shape[:-1], 1, 1))
        matrices[..., rows, columns] = matrices[..., columns, rows] = parameters[self.name]
        impossible = np.linalg.eigvalsh(matrices).reshape(len(matrices), -1).min(axis=1) < NEARLY_SINGULAR
        matrices[impossible] = np.eye(self.size)
        outputs = self.model.generate(parameters | {self.name: matrices}, changes)
        outputs["log_density"][impossible] = -np.inf
        return outputs | {self.name: matrices}
