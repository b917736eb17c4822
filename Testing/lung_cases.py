"""Lung cases with known answers, and plain ways to those answers, for tests and benchmarks."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn.cluster import KMeans

from LungParcellationLib.formats.scans import read_gates
from LungParcellationLib.methods import breath, phantom
from LungParcellationLib.methods.motion import Subject
from LungParcellationLib.methods.targets import Target
from LungParcellationLib.options import MotionOptions
from OrganMotionLib.methods.geometry import Grid, Volume
from shared import data

LPS = np.array([-1.0, -1, 1])


def subject(gates):
    return Subject(lambda _progress: gates)


def to_image(volume):
    image, axes = sitk.GetImageFromArray(volume.values), LPS[:, None] * volume.ijk_to_ras[:3]
    spacing = np.linalg.norm(axes[:, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(axes[:, 3].tolist())
    image.SetDirection((axes[:, :3] / spacing).ravel().tolist())
    return image


def write_gates(folder, gates, suffix=".nrrd"):
    folder.mkdir(parents=True)
    for number, gate in enumerate(gates):
        sitk.WriteImage(to_image(gate), folder / f"gate{number}{suffix}")
    return folder


def liver_pairs():
    """The fixed and the moving file of each real pair."""
    folders = sorted(data("liver-4dmri").glob("dataset*"))
    return [(folder / "exhMaster.nrrd", moving) for folder in folders for moving in sorted(folder.glob("cyc*.nrrd"))]


def landmark_file(image):
    return image.with_name(f"{image.stem}_landmarks.csv")


def landmarks_of(image):
    """(n, 3) in LPS."""
    return np.loadtxt(landmark_file(image), delimiter=",", skiprows=1, usecols=(2, 3, 4))


def landmark_errors(field, fixed, moving):
    """Of an ITK displacement field, by ITK."""
    transform = sitk.DisplacementFieldTransform(sitk.Cast(field, sitk.sitkVectorFloat64))
    return np.linalg.norm(
        [transform.TransformPoint(point) for point in landmarks_of(fixed)] - landmarks_of(moving), axis=1
    )


def plain_partition(tensor, count=4, truncation=4):
    """A full SVD of the voxel unfolding, and scikit-learn's k-means."""
    left, values, _ = np.linalg.svd(tensor.reshape(-1, tensor.shape[-1]).T, full_matrices=False)
    return KMeans(count, n_init=10, random_state=0).fit_predict(left[:, :truncation] * values[:truncation])


def true_tensor(torsos, exhale_gates, reference, body):
    """The phantoms' own motion at the anatomy that each voxel of the reference's torso shows."""
    model, is_organ = torsos[reference].model_points(body.grid, torsos[reference].phase(exhale_gates[reference]))
    model, is_organ, steps = model[body.torso], is_organ[body.torso], max(torso.gates for torso in torsos)
    places = np.array(
        [
            [torso.position(model, torso.phase(exhale) + step / steps, is_organ) for step in range(steps)]
            for torso, exhale in zip(torsos, exhale_gates, strict=True)
        ]
    )
    return (places[:, 1:] - places[:, :1]).swapaxes(2, 3)


def tilted(volume, degrees=15):
    """The same anatomy on a grid whose axes are swapped, one reversed, and none along the patient's."""
    turn = Rotation.from_rotvec(degrees * np.array([0.48, 0.36, 0.8]), degrees=True).as_matrix()
    shape, matrix = np.array(volume.values.shape)[[2, 0, 1]] + 8, np.eye(4)
    matrix[:3, :3] = turn @ (volume.ijk_to_ras[:3, [1, 2, 0]] * [1, -1, 1])
    matrix[:3, 3] = np.mean(volume.grid.bounds, 0) - matrix[:3, :3] @ (shape[::-1] - 1) / 2
    step = (np.linalg.inv(volume.ijk_to_ras) @ matrix)[[2, 1, 0, 3]][:, [2, 1, 0, 3]]
    values = ndimage.affine_transform(volume.values, step, output_shape=tuple(shape), order=1, mode="nearest")
    return type(volume)(values, matrix)


def random_cohort(seed, voxel):
    """Five MR subjects, drawn from the ranges that `phantom.cohort` spans."""
    random = np.random.default_rng(seed)
    return [
        phantom.Torso(
            seed=10 * seed + number,
            scale=tuple(random.uniform(0.92, 1.04, 3)),
            centre=tuple(random.uniform(-40, 40, 3)),
            diaphragm=random.uniform(-7, 7),
            depth=random.uniform(18, 22),
            chest=random.uniform(0, 1),
            lag=random.uniform(0.12, 0.17),
            gates=int(random.choice([6, 6, 8])),
            first_gate=int(random.integers(6)),
            voxel=voxel,
        )
        for number in range(5)
    ]


def sphere(grid, centre, diameter):
    return np.linalg.norm(grid.points() - centre, axis=-1) <= diameter / 2


def true_path(torso, lesion=0):
    """(gate, 3)."""
    return np.array([torso.position(phantom.LESIONS, torso.phase(gate))[lesion] for gate in range(torso.gates)])


def itv_scores(found, grid, path, diameter):
    """The share of the true internal target volume that `found` holds, and by what share it is larger."""
    truth = np.any([sphere(grid, centre, diameter) for centre in path], 0)
    return (found & truth).sum() / truth.sum(), found.sum() / truth.sum() - 1


def popi_landmarks():
    """(gate, landmark, 3) in RAS."""
    files = sorted((data("popi-4dct") / "landmarks").glob("*.csv"))
    return np.array([np.loadtxt(file, delimiter=",", skiprows=1) for file in files]) * LPS


def itv_case(seed, spacing, diameter, gates=6):
    """The scores of a lesion's ITV, in a box of the lower right lung with this voxel; outlined on a random gate."""
    random = np.random.default_rng(seed)
    torso = replace(phantom.patient(seed=seed), tumour_mm=diameter, depth=random.uniform(12, 28), gates=gates)
    path, gate = true_path(torso), int(random.integers(gates))
    corner = random.uniform(-2, 2, 3)
    grid = Grid.within(corner + np.array([0, -125, -35]), corner + np.array([165, 40, 55]), 1).with_voxel(spacing)
    target = Target.segment("1", Volume(sphere(grid, path[gate], diameter), grid.ijk_to_ras))
    scan = subject([torso.image(number, grid) for number in range(gates)])
    (carried,) = breath.study_breath(scan, [target], MotionOptions(target_gate=gate)).carried
    itv = np.zeros(grid.shape, bool)
    itv[carried.box] = carried.whole_breath
    return itv_scores(itv, grid, path, diameter)


def with_tumour(gates, path, diameter, value, random):
    """A noisy sphere is painted into each gate at its place on `path`, (gate, 3)."""
    painted = []
    for gate, centre in zip(gates, path, strict=True):
        depth = diameter / 2 - np.linalg.norm(gate.grid.points() - centre, axis=-1)
        share = np.clip(depth / gate.grid.voxel_mm + 0.5, 0, 1)
        tumour = value + phantom.NOISE * random.standard_normal(gate.grid.shape)
        painted.append(Volume((gate.values + share * (tumour - gate.values)).astype(np.int16), gate.ijk_to_ras))
    return painted


def pleural_phantom(seed, spacing, diameter, sunk_mm, slides):
    """Six gates, and the path of a tumour that is sunk so far into the chest wall, and slides or is fixed."""
    random = np.random.default_rng(seed)
    torso = replace(phantom.patient(seed=seed), depth=random.uniform(16, 28), gates=6)
    at_rest = np.array([phantom.CAVITY * phantom.HALF_WIDTH - diameter / 2 + sunk_mm, -10, 40])
    path = np.array([torso.position(at_rest, torso.phase(gate), slides) for gate in range(torso.gates)])
    corner = random.uniform(-2, 2, 3)
    grid = Grid.within(corner + np.array([0, -125, -45]), corner + np.array([175, 60, 95]), 1).with_voxel(spacing)
    gates = [torso.image(gate, grid) for gate in range(torso.gates)]
    return with_tumour(gates, path, diameter, phantom.CONTRASTS["CT"][3], random), path


def pleural_patient(seed, spacing, diameter, sunk_mm, slides):
    """The same in five gates of a real 4D CT. The tumour keeps to the pleura on a ray from the lung's middle."""
    random = np.random.default_rng(seed)
    real = read_gates([data("lung-4dct")])[1::2]
    low, high = real[0].grid.bounds
    angle = random.uniform(-0.9, 0.3)  # from the right, towards the front
    outwards = np.array([np.cos(angle), np.sin(angle), 0])
    radii = np.arange(70, 0, -0.1)
    path = []
    for gate, depth in zip(real, (0.4, 0, 0.4, 1, 0.9), strict=True):
        middle = np.r_[(low + high)[:2] / 2, high[2] - 18 - 9 * depth * slides]
        ray = middle + np.outer(radii, outwards)
        pleura = radii[np.argmax(gate.grid.holds(ray) & (gate.at(ray) < 500))]
        path.append(middle + (pleura - diameter / 2 + sunk_mm) * outwards)
    painted = with_tumour(real, np.array(path), diameter, 1030, random)
    return [gate.resized(gate.grid.with_voxel(spacing).shape) for gate in painted], np.array(path)


def pleural_scores(gates, path, diameter, gate):
    """The worst errors in mm of the tumour as a segment and as a point, and the share of its ITV that is held."""
    grid = gates[gate].grid
    targets = [
        Target.segment("1", Volume(sphere(grid, path[gate], diameter), grid.ijk_to_ras)),
        Target("2", path[gate]),
    ]
    found = breath.study_breath(subject(gates), targets, MotionOptions(target_gate=gate))
    moves = np.array([each.positions - each.positions[gate] for each in found.paths])
    itv = np.zeros(grid.shape, bool)
    itv[found.carried[0].box] = found.carried[0].whole_breath
    return *np.linalg.norm(moves - (path - path[gate]), axis=2).max(1), itv_scores(itv, grid, path, diameter)[0]
