# The wheel's build writes this module.

VERSION: str
TORCH_VERSION: str
