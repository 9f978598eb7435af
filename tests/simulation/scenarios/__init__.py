"""What is done with the cluster while it suffers. Each seed plays some of these together."""

from tests.simulation.scenarios.admission import Admission
from tests.simulation.scenarios.alerts import Alerts
from tests.simulation.scenarios.conditions import Conditions
from tests.simulation.scenarios.days import Days
from tests.simulation.scenarios.flows import Flows
from tests.simulation.scenarios.messages import Messages
from tests.simulation.scenarios.resources import Resources
from tests.simulation.scenarios.triggers import Triggers

SCENARIOS = (Flows, Triggers, Admission, Conditions, Alerts, Resources, Days, Messages)
