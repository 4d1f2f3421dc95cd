"""Every container that holds a pickle, around any pickle."""

import io
import pickle
import struct
import tarfile
import zipfile

import numpy as np


def zip_file(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def saved(data):
    """The bytes of a torch.save zip."""
    return zip_file(io.BytesIO(), {"archive/data.pkl": data, "archive/version": "3\n"}).getvalue()


def legacy(data):
    head = [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}]
    return b"".join(pickle.dumps(part, 2) for part in head) + data + pickle.dumps([], 2)


def npy(data):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "|O", "fortran_order": False, "shape": ()})
    return file.getvalue() + data


def tar_file(path, data):
    """PyTorch's first layout. The persistent id "7" is a transposed view of a part of a storage."""
    storages = b"K\x01.(K\x05Vcpu\nctorch\nFloatStorage\nt." + struct.pack("<q8f", 8, *range(8))
    tensors = b"K\x01.(K\x07K\x06ctorch\nFloatTensor\nt." + struct.pack("<i4x5q", 2, 2, 2, 1, 3, 1)
    members = {"sys_info": b"}.", "pickle": data, "tensors": tensors}
    members["storages"] = storages + pickle.dumps([(6, 5, 2, 6)], 2)
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), 0.5  # a fraction makes an extended header, as real files have
            tar.addfile(entry, io.BytesIO(content))
    return path
