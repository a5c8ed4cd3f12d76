"""Decides when `train` leaves its next steps to the compiled loop."""

from operator import is_
from typing import Any

from gym_switchmaze import SwitchMazeEnv
from gym_switchmaze.runtime import checks
from switchmaze_agents.training.eligibility import can_sprint, why_not_compiled
from switchmaze_agents.training.sprint_rule import may_switch
from switchmaze_agents.training.sprinter import Outcome, Sprinter
from switchmaze_detectors.watching.recorder import Recorder

#: Making a `Sprinter` costs about this many plain steps, and one more for so many cells of maze.
SET_UP_STEPS, CELLS_A_STEP = 300, 500
#: A sprint costs about this many. After shorter ones, the wait for the next doubles, up to a limit.
SPRINT_STEPS, LONGEST_WAIT = 10, 1000
NEVER = checks.LARGEST


class Sprints:
    """Once the recorder has `due` steps, `run` may take the place of the plain loop's next."""

    def __init__(
        self, env: Any, agent: Any, reaction: Any, recorder: Recorder, episodes: int, steps: int
    ) -> None:
        self._env, self._agent, self._reaction, self._recorder = env, agent, reaction, recorder
        self._episodes, self._steps = episodes, steps
        self._sprinter: Any = None
        self._made_for: list[Any] = []
        self._checked, self._wait = False, 0
        self.due = NEVER
        if isinstance(maze := env.unwrapped, SwitchMazeEnv):
            cost = SET_UP_STEPS + len(maze._world.exits) // CELLS_A_STEP
            # The first step is plain, and starts the parts. A run that may be short waits longer.
            self.due = 1 if min(steps, episodes * maze.layout.shortest_path) > cost else cost

    def check_again(self) -> None:
        """A user's code has run, and may have changed anything."""
        self._checked = False

    def run(self, obs: Any) -> Outcome | None:
        """Take steps up to an eventful one, which the detectors see and the reaction does not."""
        recorder, outcome = self._recorder, None
        before = recorder.steps
        if recorder.can_skip():
            if not (self._checked or self._prepare()):
                self.due = NEVER
                return None
            if room := self._room():
                episodes = self._episodes - recorder.episodes
                outcome = self._sprinter.run(recorder, obs, room, episodes)
        short = recorder.steps - before < SPRINT_STEPS
        self.due = recorder.steps + self._wait * short
        self._wait = min(2 * self._wait + 1, LONGEST_WAIT) * short
        return outcome

    def _prepare(self) -> bool:
        env, agent, reaction = self._env, self._agent, self._reaction
        detectors = self._recorder.detectors
        parts = [agent, *detectors, *([] if reaction is None else [reaction])]
        if not can_sprint(env, parts):
            return False
        # Assigning to an agent's setting gives it a new state.
        present = [env.unwrapped, getattr(env, "_max_episode_steps", None), agent._state]
        if not (self._made_for and all(map(is_, present, self._made_for))):
            if why_not_compiled(env.unwrapped.settings, agent, detectors, reaction):
                return False
            self._sprinter, self._made_for = Sprinter(env, agent, detectors, reaction), present
        self._checked = True
        return True

    def _room(self) -> int:
        """The most steps that a sprint may take from here."""
        env, maze, recorder = self._env, self._env.unwrapped, self._recorder
        if may_switch(maze._world, False) or not maze._running or self._is_boosted_by_hand():
            return 0
        if env is not maze and env._elapsed_steps != maze.steps - maze._world.episode_start[0]:
            return 0
        room = self._steps - recorder.steps
        for detector in recorder.detectors:
            if detector._steps.switched[0]:
                return 0
            if (left := detector._inbox.delivery.pause.item() - detector._inbox.time[0] - 1) >= 0:
                room = min(room, left)
        return room

    def _is_boosted_by_hand(self) -> bool:
        """In a sprint, the agent has the boost of any reaction."""
        own, asked = self._agent._steps, (self._reaction or self._agent)._steps
        return (
            1 + own.extra_learning[0] != 1 + asked.extra_learning[0]
            or own.extra_exploration[0] != asked.extra_exploration[0]
        )
