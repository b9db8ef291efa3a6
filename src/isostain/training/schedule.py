"""The settings of a training run, and how its steps are spent."""

from pydantic import Field

from ..base.values import Value

_MOST_OUTLINING_STEPS = 2000
_CANDIDATES = 2
_WARM_UP = 100  # steps
_OUTLINING_FALL = 1 / 2  # the share of the first stage over which the learning rate falls to nothing
_MAIN_FALL = 2 / 3  # and of the others
_SETTLED_SHARE = 0.08  # in this last share of `steps`, and after, batch normalisation is fixed as it is in use


class TrainingPlan(Value):
    """A run has three stages.

    The first learns outlines from the masks, with which the points are outlined. The second learns everything, until
    `steps`. The third takes `class_steps` more, in which only the layers that give the classes change.
    """

    seed: int = Field(0, ge=0, lt=1 << 32)
    steps: int = Field(28_000, ge=20)
    class_steps: int = Field(600, ge=3)
    checkpoint_steps: int = Field(1000, ge=1)
    validation_crops: int = Field(600, ge=1)

    @property
    def outlining_steps(self) -> int:
        return min(self.steps // 5, _MOST_OUTLINING_STEPS)

    @property
    def stops(self) -> list[int]:
        """The numbers of steps after which a checkpoint is saved. The first ends the first stage."""
        return [*range(self.outlining_steps, self.steps, self.checkpoint_steps), self.steps, *self.candidates]

    @property
    def candidates(self) -> list[int]:
        """The checkpoints of the last stage, of which the best is kept."""
        return [self.steps + self.class_steps * part // _CANDIDATES for part in range(1, _CANDIDATES + 1)]

    def pace(self, step: int) -> float:
        """The learning rate of a step, as a share of the highest."""
        if step < self.outlining_steps:
            return _pace(step, self.outlining_steps, _OUTLINING_FALL)
        if step >= self.steps:
            return _pace(step - self.steps, self.class_steps, _MAIN_FALL)
        return _pace(step - self.outlining_steps, self.steps - self.outlining_steps, _MAIN_FALL)

    def settled(self, step: int) -> bool:
        return step >= (1 - _SETTLED_SHARE) * self.steps

    def starts_as(self, other: "TrainingPlan", steps: int) -> bool:
        """Whether both plans take the same first steps, so that one can go on from the other's checkpoint."""
        courses = [
            (plan.seed, plan.outlining_steps, [(plan.pace(step), plan.settled(step)) for step in range(steps)])
            for plan in (self, other)
        ]
        return courses[0] == courses[1]


def _pace(step: int, steps: int, fall: float) -> float:
    return min((step + 1) / _WARM_UP, 1, (steps - step) / (fall * steps))
