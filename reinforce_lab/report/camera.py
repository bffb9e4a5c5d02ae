"""Film an environment while a policy plays in it."""

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

from reinforce_lab.play.cartpole import pole_fell
from reinforce_lab.play.spaces import Action
from reinforce_lab.play.wrappers import return_recorder
from reinforce_lab.report import gifs, panels
from reinforce_lab.report.panels import Frame, Replay
from reinforce_lab.report.pictures import Pixels, picture_of

FALLBACK_FPS = 30
TILE_FRAMES = 480  # that a policy's small replays share, as an environment takes long to draw one
FEWEST_TILE_FRAMES = 16  # of each small replay


class Camera(gym.Wrapper):
    """Films the episode that is being played. The longer it lasts, the fewer frames it keeps."""

    def __init__(self, env: gym.Env, speed: float) -> None:
        super().__init__(env)
        self.fps = speed * (env.metadata.get("render_fps") or FALLBACK_FPS)
        self.return_recorder = return_recorder(env)
        self.size = panels.LARGEST
        self.most_frames = gifs.MOST_FRAMES
        self.stride = gifs.first_stride(self.fps)  # never falls: the longest replay sets the pace
        self.steps = 0
        self.frames: list[Frame] = []

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        result = self.env.reset(seed=seed, options=options)
        self.steps = 0
        self.frames = [Frame(step=0, score=0, picture=picture_of(self.env, self.size))]
        return result

    def step(self, action: Action) -> tuple:
        result = self.env.step(action)
        self.steps += 1
        if self.steps > self.stride * self.most_frames:
            self.frames = self.frames[::2]
            self.stride *= 2
        if self.steps % self.stride == 0:
            self.frames.append(self.frame())
        return result

    def frame(self) -> Frame:
        return Frame(self.steps, self.return_recorder.score, picture_of(self.env, self.size))

    def film_tiles(self, count: int) -> None:
        """Film smaller from now on, as only the first replay is shown at full size."""
        picture = self.frames[0].picture
        self.size = panels.grid_for(picture.size, count).tile_size
        if isinstance(picture, Pixels):
            share = max(TILE_FRAMES // count, FEWEST_TILE_FRAMES)
            self.most_frames = min(share, gifs.MOST_FRAMES)
        self.stride = gifs.doubled_to_fit(self.stride, self.steps, self.most_frames)

    def replay(self) -> Replay:
        """The episode that has just ended."""
        earlier = [frame for frame in self.frames if frame.step < self.steps]
        return Replay([*earlier, self.frame()], self.ending())

    def ending(self) -> str:
        if not self.return_recorder.terminated:
            return "time limit"
        core = self.unwrapped
        if isinstance(core, CartPoleEnv) and core.state is not None:
            position, _, angle, _ = core.state
            if pole_fell(core, angle):
                return "fell"
            if abs(position) > core.x_threshold:
                return "off the track"
        return "terminated"
