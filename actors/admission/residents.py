from actors.admission.keeper import Keeper
from actors.admission.trials import Trials

RESIDENTS = [Keeper, Trials]
