"""Works out what a model can do, and says how to get a model with an ability that it lacks."""

from vclcli.core.backbones.hf_models import HfBackbone
from vclcli.inference.description import ModelDescription
from vclcli.methods import METHODS
from vclcli.methods.classify import ClassifierNetworks
from vclcli.methods.cross_modal import CrossModalNetworks
from vclcli.methods.ground import GroundNetworks
from vclcli.methods.localizers import LocalizerNetworks
from vclcli.methods.networks import Ability, InferenceNetworks

RECOMMENDED_WEIGHTS = "hf:google/siglip2-base-patch16-224"
_RECOMMENDED_SIZE = "1.5 GB"

_WHAT_IS_MISSING: dict[Ability, str] = {
    "video": "does not embed video",
    "image": "reads motion, which a still image lacks",
    "text": "has not learned from text",
    "audio": "has not learned from audio",
    "classes": "knows no classes",
    "localization": "has not learned where sounds come from",
    "grounding": "cannot find what words name in a frame",
    "reid": "has not learned to re-identify tracked objects",
}
_COMMAND_OF_VERB = {"finetune": "`vcl finetune`", "track": "`vcl track --learn`"}
_MAX_SUGGESTED_COMMANDS = 2


def find_abilities(description: ModelDescription, networks: InferenceNetworks) -> frozenset[Ability]:
    """Returns the declared abilities that the loaded networks really have, and "image" if it applies."""
    abilities = set(description.abilities)
    pairs = networks.modality_pairs() if isinstance(networks, CrossModalNetworks) else []
    if ("video", "audio") not in pairs:
        abilities.discard("audio")
    if ("video", "text") not in pairs:
        abilities.discard("text")
    if not isinstance(networks, LocalizerNetworks | GroundNetworks):
        abilities.discard("localization")
    if not (isinstance(networks, ClassifierNetworks) and description.classes):
        abilities.discard("classes")
    if description.text_source:
        abilities.add("text")
        backbone = networks.encoder.backbone
        if isinstance(backbone, HfBackbone) and backbone.is_siglip:
            abilities.add("grounding")
    if description.recipe.run.reads_stills:
        abilities.add("image")
    return frozenset(abilities)


def describe_missing_ability(description: ModelDescription, ability: Ability) -> str:
    """Returns the error message for a model that is asked for an ability that it lacks."""
    advice = suggest_training(ability)
    if ability in ("text", "image", "grounding"):
        advice = f"{advice} {suggest_pretrained()}".strip()
    return f"{description.path}: this model {_WHAT_IS_MISSING[ability]}. {advice}"


def suggest_pretrained() -> str:
    """Returns a sentence that names the recommended pretrained model, and the size of its download."""
    return f"With no training, use --weights {RECOMMENDED_WEIGHTS}, a download of {_RECOMMENDED_SIZE}."


def suggest_training(ability: Ability) -> str:
    """Returns a sentence that names the commands which train a model with this ability, if any do."""
    if ability == "image":
        return ""
    commands = []
    for name in METHODS.built_in:
        if ability in METHODS[name].abilities:
            pretrain_command = f"`vcl pretrain {name.replace('_', '-')}`"
            commands.append(_COMMAND_OF_VERB.get(METHODS[name].cli_verb, pretrain_command))
    distinct_commands = list(dict.fromkeys(commands))[:_MAX_SUGGESTED_COMMANDS]
    return f"Run {' or '.join(distinct_commands)}, or give such a run as --checkpoint."
