"""Plants whose controllers have a wrong model, and a moving reference that crosses a limit."""

from .machines import CART, CHAIN, DRIVE, HYDRAULIC, PENDULUM
from .plant import Plant, Variable, Wave
from .processes import FERMENTER, OVEN, REACTOR, TANKS
from .vehicles import DRONE, VEHICLE

__all__ = ["PLANTS", "Plant", "Variable", "Wave"]

_ALL = CART, PENDULUM, OVEN, HYDRAULIC, FERMENTER, DRIVE, TANKS, REACTOR, VEHICLE, DRONE, CHAIN
PLANTS = {plant.name: plant for plant in _ALL}
