"""One patch of tissue, followed from frame to frame, from past frames only.

Speckle tells precisely how far tissue went in a moment, but it is soon renewed, so its steps add up their errors.
Anatomy lasts, but it is coarse. A Kalman filter takes the speckle's step as its prediction, and the match with the
patch's mean look, in which speckle has averaged out, as its measurement. Both are Lucas–Kanade fits.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from RespiratoryGatingLib.methods.frames import grey

# In samples of the patch.
SPECKLE_SIGMA, ANATOMY_SIGMA = 0.7, 1.6
SPECKLE_BOX, ANATOMY_BOX = 7, 21  # what is smoother than this is gain or shadow
STEP_REACH, SEARCH_REACH = 14, 36  # from the last place
SETTLED = 0.05

KEYFRAME_LIKENESS = 0.85  # a keyframe serves while it is this alike, so that fewer steps are added up
SURE_LIKENESS = 0.6  # a fit this good needs no search for a better one
REPEAT_LIKENESS = 0.999
CHANCE_LIKENESS = 13.0  # over the patch's side: about the best that a search finds in unrelated speckle
LOOK_LIKENESS = 0.35  # of the usual likeness to the mean look, to stay found
FOUND_LIKENESS = 0.8  # likewise, to be found again
LEAST_VISIBLE = 0.25  # of the patch's first weight
UNLIKE_FOR_S = 1.5  # a shadow passes sooner
LOOK_MEMORY_S = 60.0

# Neighbouring samples share their errors, and the look's errors last for many frames: the fits' own variances are
# too small by about these factors.
STEP_INFLATION, LOOK_INFLATION = 10.0, 100.0
STEP_ERROR = 0.02  # of a step's length, for deformation and motion across the plane


@dataclass(frozen=True)
class Sighting:
    place: np.ndarray  # column and row in the frame; NaN while the patch is lost
    confidence: float  # 0 to 1

    @property
    def found(self) -> bool:
        return bool(np.isfinite(self.place[0]))


LOST = Sighting(np.full(2, np.nan), 0.0)


@dataclass(frozen=True)
class _View:
    """The frame round the patch, in samples. `origin` is the frame's pixel at sample (0, 0)."""

    speckle: np.ndarray
    anatomy: np.ndarray
    visible: np.ndarray
    origin: np.ndarray


@dataclass(frozen=True)
class _Fit:
    place: np.ndarray  # (2,), pixels of the frame
    covariance: np.ndarray  # (2, 2), samples²
    likeness: float


class Patch:
    """centre: (column, row). size: width and height in samples. zoom: whole pixels to a sample, along each side.

    mask: (rows, columns), the pixels that show the tissue; it may be replaced at any time.
    """

    def __init__(
        self, frame: np.ndarray, time: float, mask: np.ndarray, centre: np.ndarray, size: tuple[int, int], zoom: int
    ) -> None:
        self.mask, self._size, self._zoom = mask, size, zoom
        self._place, self._velocity = np.array(centre, float), np.zeros(2)
        self._covariance = np.zeros((2, 2))
        self._time = self._start = self._alike_time = time
        across, down = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in size))
        self._window = np.exp(-1.5 * (across**2 + down**2))
        self._strain = across.ravel(), down.ravel()
        view = self._view(frame, 2)
        visible = self._cut(view.visible, view, self._place)
        self._first_weight = float(np.vdot(visible, self._window)) + 1e-6
        self._look, self._look_weight = self._cut(view.anatomy, view, self._place), visible
        self._usual, self._chance = 0.0, CHANCE_LIKENESS / np.sqrt(np.prod(size))
        self._sighting = Sighting(self._place, 1.0)
        self._keep_keyframe(view)

    def follow(self, frame: np.ndarray, time: float) -> Sighting:
        elapsed, before, was_found = time - self._time, self._place, self._sighting.found
        expected = self._place + self._velocity * min(elapsed, 0.3)
        view = self._view(frame, STEP_REACH + 2)
        step = self._fit_keyframe(view, expected - self._key_offset)
        if step.likeness > REPEAT_LIKENESS and np.allclose(step.place + self._key_offset, before, 0, 0.05):
            return self._sighting
        if step.likeness < SURE_LIKENESS and was_found:
            step = self._fit_keyframe(view, self._best_match(view, expected, with_speckle=True))
        if step.likeness < 1.5 * self._chance and self._look_likeness(view, step.place) < self._found_again:
            view = self._view(frame, SEARCH_REACH)
            step = self._fit_keyframe(view, self._best_match(view, expected, with_speckle=True))
        self._time, stepped = time, step.likeness > self._chance * (1 if was_found else 2)
        if stepped:
            self._predict(step)
        elif not self._search(view, expected):
            self._velocity, self._sighting = np.zeros(2), LOST
            return LOST
        likeness = self._correct(view, elapsed)
        self._velocity = stepped * (self._place - before) / max(elapsed, 1e-3)
        if step.likeness < KEYFRAME_LIKENESS:
            self._keep_keyframe(view)
        if likeness >= (LOOK_LIKENESS if was_found else FOUND_LIKENESS) * self._usual:
            self._alike_time = time
        confidence = float(np.clip(likeness / max(self._usual, 1e-6), 0, 1))
        self._sighting = LOST if time - self._alike_time > UNLIKE_FOR_S else Sighting(self._place, confidence)
        return self._sighting

    @property
    def _found_again(self) -> float:
        return max(0.5, FOUND_LIKENESS * self._usual)

    def _view(self, frame: np.ndarray, reach: int) -> _View:
        zoom, samples = self._zoom, np.add(self._size, 2 * reach)
        low = (np.rint(self._place / zoom).astype(int) - samples // 2) * zoom
        image, visible = (_crop(each, low, samples * zoom) for each in (frame, self.mask.view(np.uint8)))
        image = cv2.resize(grey(image), samples, interpolation=cv2.INTER_AREA).astype(np.float32)
        visible = visible[zoom // 2 :: zoom, zoom // 2 :: zoom].astype(np.float32)
        fine = cv2.GaussianBlur(image, (5, 5), SPECKLE_SIGMA)
        if visible.min() == 0:  # the sector's edge stands still, and must leave no trace
            visible = cv2.erode(visible, np.ones((3, 3), np.uint8))
            around = _mean(image * visible, SPECKLE_BOX) / (_mean(visible, SPECKLE_BOX) + 1e-6)
            level = cv2.mean(image, visible.astype(np.uint8))[0]
            image = np.where(visible > 0, image, np.where(_mean(visible, SPECKLE_BOX) > 0.01, around, level))
            fine = cv2.GaussianBlur(image, (5, 5), SPECKLE_SIGMA)
        speckle = fine - _mean(fine, SPECKLE_BOX)
        energy = _mean(speckle * speckle, 2 * SPECKLE_BOX + 1)
        speckle /= np.sqrt(energy + (0.2 * cv2.mean(energy)[0] + 1e-30))
        anatomy = cv2.GaussianBlur(fine, (7, 7), ANATOMY_SIGMA) - _mean(fine, ANATOMY_BOX)
        return _View(speckle * visible, anatomy * visible, visible, low + (zoom - 1) / 2)

    def _cut(self, image: np.ndarray, view: _View, place: np.ndarray) -> np.ndarray:
        return cv2.getRectSubPix(image, self._size, ((place - view.origin) / self._zoom).tolist())

    def _keep_keyframe(self, view: _View) -> None:
        """On whole samples, since interpolation would blur it by an amount that depends on the place."""
        centre = (np.array(self._size) - 1) / 2
        whole = (np.rint((self._place - view.origin) / self._zoom - centre) + centre) * self._zoom + view.origin
        self._keyframe, self._key_offset = self._cut(view.speckle, view, whole), self._place - whole
        self._key_weight = self._cut(view.visible, view, whole) * self._window
        across, down = (each.ravel() for each in _gradient(self._keyframe))
        self._jacobian = np.array([across, down, *(slope * side for slope in (across, down) for side in self._strain)])

    def _best_match(self, view: _View, expected: np.ndarray, with_speckle: bool) -> np.ndarray:
        """By normalised cross-correlation; of near ties, the one closest to `expected`."""
        scores = cv2.matchTemplate(view.anatomy, self._look * self._window, cv2.TM_CCORR_NORMED)
        if with_speckle:
            scores += 2 * cv2.matchTemplate(view.speckle, self._keyframe * self._window, cv2.TM_CCORR_NORMED)
        first = (np.array(self._size) - 1) / 2 * self._zoom + view.origin
        column, row = (expected - first) / self._zoom
        apart = np.hypot(np.arange(scores.shape[1]) - column, np.arange(len(scores))[:, None] - row)
        return first + self._zoom * np.array(cv2.minMaxLoc(scores - 0.3 * apart / SEARCH_REACH)[3])

    def _predict(self, step: _Fit) -> None:
        """The Kalman prediction: moves the patch as its speckle has moved."""
        place = step.place + self._key_offset
        length = np.linalg.norm(place - self._place) / self._zoom
        self._covariance += STEP_INFLATION * step.covariance + (STEP_ERROR * length) ** 2 * np.eye(2)
        self._place = place

    def _fit_keyframe(self, view: _View, place: np.ndarray) -> _Fit:
        """Inverse compositional, with strain as a nuisance, so that the shift is that of the centre."""
        weight = (self._key_weight * self._cut(view.visible, view, place)).ravel()
        if weight.sum() < LEAST_VISIBLE * self._first_weight:
            return _Fit(place, np.eye(2), 0.0)
        weighted = self._jacobian * weight
        hessian = (weighted @ self._jacobian.T).astype(float)
        inverse = np.linalg.inv(hessian + np.diag([1e-4] * 2 + [0.01] * 4) * (hessian[0, 0] + hessian[1, 1] + 1e-6))
        keyframe = self._keyframe.ravel()
        for _ in range(4):
            seen = self._cut(view.speckle, view, place).ravel()
            shift = inverse[:2] @ (weighted @ (keyframe - seen))
            place = place + self._zoom * shift
            if abs(shift[0]) + abs(shift[1]) < SETTLED:
                break
        likeness = _likeness(keyframe, seen, weight)
        return _Fit(place, 2 * (1 - likeness) / max(likeness, 0.1) ** 4 * inverse[:2, :2], likeness)

    def _look_likeness(self, view: _View, place: np.ndarray) -> float:
        seen, visible = (self._cut(image, view, place) for image in (view.anatomy, view.visible))
        weight = self._window * visible * np.minimum(self._look_weight, 1)
        return _likeness(self._look, seen, weight) if weight.sum() > 2 * LEAST_VISIBLE * self._first_weight else 0.0

    def _search(self, view: _View, expected: np.ndarray) -> bool:
        """Looks for the mean look anywhere in the view."""
        place = self._best_match(view, expected, with_speckle=False)
        if self._look_likeness(view, place) < self._found_again:
            return False
        self._place, self._covariance = place, 4 * np.eye(2)
        return True

    def _correct(self, view: _View, elapsed: float) -> float:
        """The Kalman update by the mean look, which then takes this frame in. Returns their likeness."""
        seen, visible = (self._cut(image, view, self._place) for image in (view.anatomy, view.visible))
        fit = self._fit_look(seen, self._window * visible * np.minimum(self._look_weight, 1))
        innovation = self._covariance + LOOK_INFLATION * fit.covariance
        gain = self._covariance @ np.linalg.inv(innovation)
        correction = self._zoom * gain @ np.clip((fit.place - self._place) / self._zoom, -2, 2)
        self._place, self._key_offset = self._place + correction, self._key_offset + correction
        self._covariance = self._covariance - gain @ self._covariance
        if fit.likeness >= LOOK_LIKENESS * self._usual:
            self._look_weight = self._look_weight * np.float32(np.exp(-elapsed / LOOK_MEMORY_S)) + visible
            self._look += (seen - self._look * visible) / (self._look_weight + 1e-6)
            self._usual += (fit.likeness - self._usual) * min(1, elapsed / min(self._time - self._start + 1e-9, 10))
        return fit.likeness

    def _fit_look(self, seen: np.ndarray, weight: np.ndarray) -> _Fit:
        """With Cauchy weights, against a shadow or a vessel that lights up."""
        total = float(weight.sum()) + 1e-6
        scale = np.sqrt(np.vdot(weight * self._look, self._look) / (np.vdot(weight * seen, seen) + 1e-30))
        residual = self._look - scale * seen
        misfit = _mean(residual * residual, 5)
        weight = weight / (1 + misfit / (np.vdot(weight, misfit) / total + 1e-30)) ** 2
        jacobian = np.array(_gradient(self._look)).reshape(2, -1)
        weighted = jacobian * weight.ravel()
        hessian = (weighted @ jacobian.T).astype(float)
        inverse = np.linalg.inv(hessian + (1e-4 * np.trace(hessian) + 1e-30) * np.eye(2))
        variance = np.vdot(weight * residual, residual) / (weight.sum() + 1e-6)
        covariance = variance * inverse + 1e-9 * np.eye(2)
        place = self._place + self._zoom * inverse @ (weighted @ residual.ravel())
        return _Fit(place, covariance, _likeness(self._look, seen, weight))


def _crop(image: np.ndarray, low: np.ndarray, size: np.ndarray) -> np.ndarray:
    """With zeros beyond the image's edges."""
    (left, top), (right, bottom) = low.tolist(), (low + size).tolist()
    inside = image[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if inside.shape[:2] == (size[1], size[0]):
        return inside
    padded = np.zeros((size[1], size[0], *image.shape[2:]), image.dtype)
    padded[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return padded


def _mean(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.blur(image, (side, side))


def _gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.Sobel(image, -1, 1, 0, ksize=1, scale=0.5), cv2.Sobel(image, -1, 0, 1, ksize=1, scale=0.5)


def _likeness(a: np.ndarray, b: np.ndarray, weight: np.ndarray) -> float:
    """The weighted correlation of two images whose means are 0."""
    weighted = weight * a
    return float(np.vdot(weighted, b)) / (float(np.vdot(weighted, a)) * float(np.vdot(weight * b, b)) + 1e-60) ** 0.5
