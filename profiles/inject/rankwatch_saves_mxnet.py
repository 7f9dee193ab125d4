"""The saves and loads of MXNet's parameters. Modules and Gluon blocks both go through these functions."""

from typing import TYPE_CHECKING, Any, Optional

if TYPE_CHECKING:
    from . import rankwatch_saves as saves
else:
    import rankwatch_saves as saves


def _source(fname: object = None, *args: object, **kwargs: object) -> object:
    return fname


def _describe(fname: object = None, data: object = None, *args: Any, **kwargs: Any) -> Optional[saves.Save]:
    """Other arrays are saved in this way too."""
    return saves.Save(fname) if str(fname).endswith(".params") else None


def install(mxnet: Any) -> None:
    mxnet.ndarray.save = saves.reporting_save(mxnet.ndarray.save, _describe)
    mxnet.ndarray.load = saves.reporting_load(mxnet.ndarray.load, _source)
