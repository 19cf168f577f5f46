"""Methods by name. A method is a choice of clips, encoder scheme, projection and loss."""

from vclcli.methods.base import Method
from vclcli.methods.instance import InstanceDiscrimination

METHODS: dict[str, type[Method]] = {"instance": InstanceDiscrimination}
