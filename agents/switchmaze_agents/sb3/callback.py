"""`DetectorCallback`: detectors, reactions and a history for any Stable-Baselines3 run."""

from collections.abc import Callable, Sequence

from stable_baselines3.common.callbacks import BaseCallback

from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.part import label_of
from switchmaze_agents.reactions.reaction import AnyReaction, Reaction, checked_reaction, notify
from switchmaze_agents.sb3.policy import PolicyAgent
from switchmaze_agents.sb3.tap import Tap
from switchmaze_agents.sb3.updates import UpdateFeed
from switchmaze_detectors import AnyDetector, History
from switchmaze_detectors.watching.feeds import VectorStep
from switchmaze_detectors.watching.history import distinct_labels
from switchmaze_detectors.watching.ownership import checked_detectors
from switchmaze_detectors.watching.recorder import Recorder


class DetectorCallback(BaseCallback):
    """Runs detectors on each copy's raw transitions, and on the weights after each update.

    `Auto` and `Surprise` learn from all the copies together. For other detectors, alarms that
    several copies raise about one change count as one. Afterwards, pass `history` to `score`.

    Parameters
    ----------
    detectors
        A list of objects with `update(transition, weights)`.
    on_alarm
        Called with the detector's label and the timestep, for each alarm.
    reaction
        Such as `Recall()`, or your own. The policy's parameters are the agent's weights.
    trace
        Whether `history` keeps the detectors' statistics, for `plot`.

    Examples
    --------
    >>> from stable_baselines3 import A2C
    >>> from switchmaze_agents.sb3 import make_vec_env
    >>> from switchmaze_detectors import Oracle
    >>> model = A2C("MlpPolicy", make_vec_env(4, clock="steps", switch_at=[100]), seed=0)
    >>> model = model.learn(200, DetectorCallback([Oracle()], on_alarm=print))
    oracle 104

    References
    ----------
    docs/sb3.md.
    """

    def __init__(
        self,
        detectors: Sequence[AnyDetector],
        on_alarm: Callable[[str, int], None] | None = None,
        reaction: AnyReaction | None = None,
        *,
        trace: bool = False,
    ) -> None:
        super().__init__()
        if on_alarm is not None and not callable(on_alarm):
            raise TypeError(f"on_alarm must be a function of (label, timestep); got {on_alarm!r}")
        self.detectors = checked_detectors(detectors)
        self.on_alarm, self.reaction, self._trace = on_alarm, checked_reaction(reaction), trace
        self._labels = distinct_labels(self.detectors)
        self._count = 0  # copies; known at the first `learn`
        self._left_at: tuple[Tap, int] | None = None
        self._learning = False
        self._change_age = 0  # for the reaction's next step

    @property
    def episodes(self) -> int:
        """The episodes that all the copies have finished."""
        return self._recorder.episodes if self._count else 0

    @property
    def copy_histories(self) -> list[History]:
        """Each copy's history, with its own alarms and timed in its own steps."""
        if not self._count:
            raise RuntimeError("there is no history until the callback is passed to model.learn")
        if self._learning:
            self._recorder.settle(self._tap.sources())
        agent = label_of(self.model).lower()
        histories = self._recorder.histories(agent=agent, seed=self.model.seed)
        by_update = {label: feed.alarms() for label, feed in self._update_feeds.items()}
        for history in histories:
            history.alarms = {label: (history.alarms | by_update)[label] for label in self._labels}
        return histories

    @property
    def history(self) -> History | list[History]:
        """The run so far: one history, or one for each copy if their clocks are separate."""
        copies = self.copy_histories
        if self._count == 1:
            return copies[0]
        return self._recorder.pooled_history(copies) if self._shared_clock else copies

    def _on_training_start(self) -> None:
        core = self.training_env.unwrapped
        if not self._count:
            self._allocate(core.num_envs)
        elif core.num_envs != self._count:
            raise ValueError(
                f"this callback has watched {self._count} copies of the env and now gets "
                f"{core.num_envs}; make a new DetectorCallback"
            )
        recorder = self._recorder
        self._agent = PolicyAgent(self.model)
        self._updates = self.model._n_updates
        self._weights = self._read_weights()
        self._tap = tap = Tap.on(self.model)
        self._shared_clock = bool(tap.sources()[0].read("shared_clock"))
        recorder.read_from(tap.copies)
        if self._left_at != (tap, tap.calls):
            anew = not self.model.num_timesteps  # otherwise the env's last reset is old news
            infos = core.reset_infos if anew else [{}] * self._count
            recorder.begin(tap.sources(), infos, seeded=anew and not self._updates)
        if isinstance(self.reaction, Reaction) and not recorder.steps:
            self.reaction.start(self._agent.untrained())
        notify(self.reaction, "start", self._agent)
        self._learning = True

    def _on_rollout_start(self) -> None:
        self._agent.booster.after_update()
        self._see_update()
        self._tap.check_no_setting_was_lost()
        self._recorder.check_settings()

    def _on_step(self) -> bool:
        step = self._tap.step
        for label, age in self._recorder.step_all(step, self._weights).items():
            self._announce(label, age)
        if self.reaction is not None:
            self._react(step)
        if not step.quiet:
            self.logger.record("switchmaze/switches", len(self._recorder.switches.groups))
        return True

    def _on_rollout_end(self) -> None:
        if self.on_alarm is not None or self.reaction is not None:
            self._agent.keep_learning_rate()
        self._agent.booster.before_update()
        self._log()

    def _on_training_end(self) -> None:
        self._agent.booster.after_update()
        self._see_update()
        notify(self.reaction, "stop", self._agent)
        self._agent.boost(1.0, 0.0)
        self._on_rollout_end()
        self._recorder.settle(self._tap.sources())
        self._left_at, self._learning = (self._tap, self._tap.calls), False

    def _allocate(self, count: int) -> None:
        labelled = dict(zip(self._labels, self.detectors, strict=True))
        self._update_feeds = {
            label: UpdateFeed(each) for label, each in labelled.items() if UpdateFeed.suits(each)
        }
        others = [label for label in labelled if label not in self._update_feeds]
        self._recorder = Recorder(
            [labelled[label] for label in others], count, self.reaction, others, trace=self._trace
        )
        self._uses_weights = self._recorder.uses_weights or bool(self._update_feeds)
        self._announced = dict.fromkeys(self._labels, 0)
        self._count = count

    def _react(self, step: VectorStep) -> None:
        reaction, agent, rewrites = self.reaction, self._agent, self._agent.rewrites
        age, self._change_age = self._change_age, 0
        if getattr(reaction, "pools_copies", False):
            transitions = [step.transition(copy) for copy in range(self._count)]
            reaction.update_copies(transitions, age, agent)
        else:
            with agent.keeping_exploration():
                reaction.update(step.transition(0), age, agent)
        if agent.rewrites != rewrites:
            self._weights = self._read_weights()

    def _read_weights(self) -> Array | None:
        return self._agent.weights if self._uses_weights else None

    def _see_update(self) -> None:
        if self.model._n_updates == self._updates:
            return
        self._updates = self.model._n_updates
        self._agent.note_learning_rate()
        self._agent.undo_mixed_update()
        self._weights = self._read_weights()
        for label, feed in self._update_feeds.items():
            if age := feed.update(self._recorder.steps, self._weights):
                self._announce(label, age)

    def _announce(self, label: str, age: int) -> None:
        self._announced[label] += 1
        self._change_age = max(self._change_age, age)
        self._log()
        if self.on_alarm is not None:
            with self._agent.keeping_exploration():
                self.on_alarm(label, self.num_timesteps)

    def _log(self) -> None:
        self.logger.record("switchmaze/switches", len(self._recorder.switches.groups))
        for label, count in self._announced.items():
            self.logger.record(f"alarms/{label}", count)
        by_update = {label: feed.detector for label, feed in self._update_feeds.items()}
        for label, shown in (self._recorder.shown | by_update).items():
            for name in ("statistic", "threshold") if hasattr(shown, "statistic") else ():
                self.logger.record(f"{name}/{label}", getattr(shown, name))
