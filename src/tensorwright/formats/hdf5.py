"""Any other HDF5 file: each dataset is a tensor, named by its path."""

from tensorwright.core.model import Model
from tensorwright.core.patterns import natural_order
from tensorwright.core.roles import role_by_name
from tensorwright.formats.probe import Probe


def matches(probe: Probe) -> bool:
    return probe.is_hdf5


def read(probe: Probe) -> Model:
    from tensorwright.storage import hdf5

    file, tensors = probe.hdf5, []
    notes: list[str] = []
    for path, item in hdf5.walk(file, notes):
        if not hdf5.is_group(item):
            try:
                tensors.append(hdf5.tensor(path, item, probe.source, role_by_name(path)))
            except hdf5.NotATensorError as error:
                notes.append(f"{error}; it was passed over")
    attributes = {key: hdf5.attribute(file.id, key) for key in file.attrs if isinstance(key, str)}
    return Model(
        "hdf5",
        sorted(tensors, key=lambda tensor: natural_order(tensor.name)),
        metadata={key: value for key, value in attributes.items() if value is not None},
        notes=notes,
    )
