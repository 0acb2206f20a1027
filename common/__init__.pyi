from . import audio as audio
from . import metrics as metrics
from . import normalize as normalize
from . import storage as storage
from .errors import UserError as UserError
