"""The interface between a verb that trains and `start_or_resume`. It presumes no kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from torch import Tensor

from vclcli.core.views import VIEWS, RgbView
from vclcli.methods import METHODS
from vclcli.methods.base import Method
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.errors import require
from vclcli.support.files import StrPath
from vclcli.support.reporting import pluralize
from vclcli.training.budget import TrainingBudget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.networks import WeightInitializer
from vclcli.training.pretrained.sources import log_chosen_settings, open_weights
from vclcli.training.pretrained.text_source import TEXT_KEYS
from vclcli.training.recipes.files import RecipeFile
from vclcli.training.recipes.schema import NULL_STRINGS, Recipe, resolve_recipe, select_values


class TrainingData(ABC):
    """What every run must know about the data that it learns from.

    Attributes:
        classes: The class names, in the order of a classifier's outputs. It is empty without labels.
        labels: Each sample's class index, or -1 if it has no label. It is empty without labels.
    """

    classes: tuple[str, ...] = ()
    labels: tuple[int, ...] = ()

    @property
    @abstractmethod
    def num_samples(self) -> int:
        """The number of samples in an epoch."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the samples. A run resumes only on data with the fingerprint that it began with."""

    def describe(self) -> str:
        """Returns the amount of data in a few words, for the line that announces a run."""
        return pluralize(self.num_samples, "sample")


Data = TypeVar("Data", bound=TrainingData)


@dataclass(frozen=True)
class Initialization:
    """The starting point of a new run.

    Attributes:
        recipe: The resolved recipe.
        init_weights: Loads existing weights into a new encoder. With None, the weights are random.
        trained_on: The content hashes of the videos that those weights were trained on.
        origin: The path of the checkpoint that the run starts from, or "".
        load_other_weights: Returns existing weights of the method's other networks, by their keys in it.
    """

    recipe: Recipe
    init_weights: WeightInitializer | None = None
    trained_on: Sequence[str] = ()
    origin: str = ""
    load_other_weights: Callable[[], dict[str, Tensor]] = dict


class TrainingPlan(ABC, Generic[Data]):
    """The decisions that differ between the verbs that train. One plan serves one run.

    For a new run, `start_or_resume` calls `initialize`, `load_data`, `finalize_recipe`, `record_data`,
    `train` and `finish`. To resume one, it calls `check_resumable`, `load_data`, `train` and `finish`.

    Attributes:
        verb: The command that this plan belongs to. It accepts only methods that declare the same verb.
    """

    verb: str

    def initialize(
        self, file: RecipeFile, values: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> Initialization:
        """Resolves a new run's recipe, and finds the pretrained weights that it names, if any.

        Args:
            file: The recipe's file.
            values: The file's keys and values.
            overrides: The keys that were given on the command line.
        """
        values = select_values(values, file.path, overrides)
        weights_name = str({**values, **overrides}.get("weights") or "")
        if weights_name.lower() not in NULL_STRINGS:
            return self._initialize_pretrained(weights_name, file, values, overrides)
        require(
            "weights" not in overrides or "weights" in values,
            f"'{weights_name}' names no weights. Name a model or a file.",
        )
        recipe = self.resolve_for_verb(file, values, overrides)
        require(
            not INSTALLED_BACKBONES[recipe.run.backbone].requires_pretrained,
            f"{file.name}: it keeps an image model frozen. Name one, as in --weights resnet18.a1_in1k.",
        )
        require(
            not METHODS[recipe.run.method].learns_from_teacher,
            f"{file.name}: it learns from a teacher. Name one, as in --weights hf:facebook/dinov2-small.",
        )
        return Initialization(recipe)

    def resolve_for_verb(
        self, file: RecipeFile, values: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> Recipe:
        """Resolves a recipe, and checks that its method belongs to this plan's verb."""
        recipe = resolve_recipe(file.name, values, file.path, overrides)
        verb = METHODS[recipe.run.method].cli_verb
        require(verb == self.verb, f"{file.path}: its method, {recipe.run.method}, is one for `vcl {verb}`.")
        return recipe

    def check_resumable(self, state: Checkpoint) -> None:
        """Checks that this plan can carry on the run in `state`."""
        verb = METHODS[state.recipe.run.method].cli_verb
        require(verb == self.verb, f"{state.path.parent}: it is a run of `vcl {verb}`. Resume it with that.")

    @abstractmethod
    def load_data(self, named: StrPath | None, recipe: Recipe, resumed: Checkpoint | None) -> Data:
        """Returns the data to train on.

        Args:
            named: The request's `data`. A plan that already holds its data ignores it.
            recipe: The run's resolved recipe.
            resumed: The run that is being resumed, or None for a new run.
        """

    def explain_changed_data(self, state: Checkpoint) -> str:
        """Returns the error message for resuming `state` on data with another fingerprint."""
        return (
            f"{state.path.parent}: it began with other training data. Give the same inputs, or start a new "
            "run without --resume."
        )

    def finalize_recipe(
        self, recipe: Recipe, file: RecipeFile, overrides: Mapping[str, Any], data: Data
    ) -> Recipe:
        """Returns a new run's recipe, fitted to the data and checked. A resumed run keeps its own."""
        recipe.check_overrides_used(overrides)
        return recipe

    @abstractmethod
    def record_data(self, state: Checkpoint, data: Data) -> None:
        """Notes in a new run's checkpoint what it learns from, at least by `state.add_trained_on`."""

    @abstractmethod
    def train(self, state: Checkpoint, data: Data, budget: TrainingBudget) -> None:
        """Trains `state` until the budget is used up, usually by `loop.train`, and saves it."""

    def finish(self, state: Checkpoint, data: Data) -> None:
        """Runs last, while the run's folder is still locked, even if no step was left to take."""

    def _initialize_pretrained(
        self, weights_name: str, file: RecipeFile, values: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> Initialization:
        weights = open_weights(weights_name)
        if "weights" in overrides:  # A run's own recipe describes the network of the weights that it had.
            values = {key: value for key, value in values.items() if key != "hf_config"}
        values = {key: value for key, value in values.items() if key not in TEXT_KEYS}
        # A built-in recipe is sized for random weights, so the settings that suit these weights replace its
        # values. A user's recipe, a paper's, or one that was written for such weights, means what it says.
        method = METHODS[self.resolve_for_verb(file, values, {}).run.method] if file.shipped else Method
        explicit = dict(overrides)
        if not file.shipped:
            explicit = {**values, **overrides}
        elif method.requires_pretrained or values.get("paper"):
            explicit = {key: value for key, value in values.items() if key not in weights.own_keys} | explicit
        suggested = weights.default_settings(explicit) | method.pretrained_defaults
        defaults = {key: value for key, value in suggested.items() if key not in explicit}
        recipe = self.resolve_for_verb(file, {**values, **defaults}, overrides)
        log_chosen_settings(weights_name, recipe.run, defaults)
        # Only a frozen image model that sees plain colours stays in the space that it shares with text.
        text_source = weights.find_text_source()
        if (
            text_source
            and recipe.run.backbone == "image_motion"
            and issubclass(VIEWS[recipe.run.view], RgbView)
        ):
            recipe = replace(recipe, run=recipe.run.model_copy(update=text_source.to_settings()))
        return Initialization(recipe, weights.build_initializer(recipe.run), weights.trained_on())
