"""What the makers of instruments put into a TIFF: pixel sizes, channels, times and places."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile.tifffile import metaseries_description_metadata, svs_description_metadata

from napari_prdenoise.io import units
from napari_prdenoise.io.metadata import Header, Step, as_text, frame_interval, plane_record
from napari_prdenoise.io.tiff.series import Series

Fields = dict[str, Any]

# The settings of FEI's and Zeiss's electron microscopes. They are text, so they can be copied.
COPIED_TAGS = (34118, 34680, 34682)
# Results of files with these suffixes are OME-TIFF, however they are named.
OWN_SUFFIXES = (".lsm", ".stk", ".svs", ".qptiff")


def _sizes(unit: str, factor: float = 1, **sizes: Any) -> dict[str, Step]:
    usable = {a: size for a, size in sizes.items() if isinstance(size, int | float) and size > 0}
    return {a: Step(factor * size, unit) for a, size in usable.items() if unit in units.KNOWN}


def _lsm(tiff: tifffile.TiffFile, series: Series) -> Fields:
    info: Any = tiff.lsm_metadata
    steps = _sizes("µm", 1e6, **{a: info.get(f"VoxelSize{a}") for a in "XYZ"})
    channels = info.get("ChannelColors") or {}
    rows = series.axes.index("X") - 1
    times, planes = np.ravel(info.get("TimeStamps", [])), []
    stage = {a: info.get(key, []) for a, key in (("P", "Positions"), ("M", "TilePositions"))}
    for place in np.ndindex(series.shape[:rows]):
        at = dict(zip(series.axes, place, strict=False))
        shifts = [own[at.get(a, 0)] for a, own in stage.items() if at.get(a, 0) < len(own)]
        time = times[at.get("T", 0)] - times[0] if at.get("T", 0) < len(times) else None
        planes.append(plane_record(time, *(1e6 * np.sum(shifts, 0) if shifts else ())))
    return {
        "steps": steps | _sizes("s", T=info.get("TimeIntervall")),
        "channel_names": tuple(channels.get("ColorNames", ())),
        "colours": tuple(bytes(rgba[:3]).hex().upper() for rgba in channels.get("Colors", ())),
        "planes": tuple(planes),
        "maker": {"Zeiss LSM": as_text(info)},
    }


def _stk(tiff: tifffile.TiffFile, series: Series) -> Fields:
    info: Any = tiff.stk_metadata
    unit = units.symbol(info.get("CalibrationUnits")) if info.get("SpatialCalibration") else ""
    steps = _sizes(unit, X=info.get("XCalibration"), Y=info.get("YCalibration"))
    if "Z" in series.axes:
        steps |= _sizes("µm", Z=abs(float(info["ZDistance"][0])))
    dates = np.asarray(info.get("DatetimeCreated", []), "datetime64[ns]")
    times = ((dates - dates[:1]) / np.timedelta64(1, "s")).tolist()
    stage = dict(enumerate(info.get("StagePosition", [])))
    planes = tuple(plane_record(time, *stage.get(i, ())) for i, time in enumerate(times))
    if series.axes[0] == "T" and (interval := frame_interval(planes, {"T": series.shape[0]})):
        steps["T"] = interval
    return {"steps": steps, "planes": planes, "maker": {"MetaMorph": as_text(info)}}


def _metaseries(tiff: tifffile.TiffFile, series: Series) -> Fields:
    texts = [page.aspage().description for page in series.pages]
    infos = [metaseries_description_metadata(t).get("PlaneInfo", {}) for t in texts if t]
    first, clock = infos[0], "acquisition-time-local"
    unit = units.symbol(first.get("spatial-calibration-units"))
    sizes = {a: first.get(f"spatial-calibration-{a.lower()}") for a in "XY"}
    planes = (
        plane_record(
            (info[clock] - first[clock]).total_seconds() if clock in info else None,
            *map(info.get, ("stage-position-x", "stage-position-y", "z-position")),
        )
        for info in infos
    )
    return {
        "steps": _sizes(unit, **sizes) if first.get("spatial-calibration-state") else {},
        "channel_names": (name,) if (name := str(first.get("_IllumSetting_", ""))) else (),
        "planes": tuple(planes),
        "maker": {"MetaSeries": "\n".join(texts)},
    }


def _svs(tiff: tifffile.TiffFile, series: Series) -> Fields:
    text = tiff.pages.first.description
    size = svs_description_metadata(text).get("MPP") if series.index == 0 else None
    return {"steps": _sizes("µm", X=size, Y=size), "maker": {"Aperio": text}}


def _qpi(tiff: tifffile.TiffFile, series: Series) -> Fields:
    texts = [page.aspage().description for page in series.pages]
    stained = "C" in series.axes and tiff.series[0].kind == "qpi"  # A converter keeps the flag.
    pages = [ElementTree.fromstring(text) for text in texts if stained]
    colours = (map(int, page.findtext("Color", "255,255,255").split(",")) for page in pages)
    return {
        "channel_names": tuple(p.findtext("Biomarker") or p.findtext("Name", "") for p in pages),
        "colours": tuple(bytes(rgb).hex().upper() for rgb in colours),
        "maker": {"QPTIFF": "\n".join(texts)},
    }


def _fei(tiff: tifffile.TiffFile, series: Series) -> Fields:
    info: Any = tiff.fei_metadata
    scan = info.get("Scan", {})
    stage = (info.get("Stage", {}).get(f"Stage{a}") for a in "XYZ")
    position = (1e6 * metres if isinstance(metres, int | float) else None for metres in stage)
    return {
        "steps": _sizes("µm", 1e6, X=scan.get("PixelWidth"), Y=scan.get("PixelHeight")),
        "planes": (plane_record(None, *position),),
        "maker": {"FEI": as_text(info)},
    }


def _sem(tiff: tifffile.TiffFile, series: Series) -> Fields:
    """The entry called Pixel Size is that of an image 1024 wide, however wide this one is."""
    info: Any = tiff.sem_metadata
    own = info.get("ap_image_pixel_size")
    _, size, unit = (*(own or info.get("ap_pixel_size", ())), "", "", "")[:3]
    factor = 1 if own else 1024 / series.key.imagewidth
    steps = _sizes(units.symbol(unit), factor, X=size, Y=size)
    return {"steps": steps, "maker": {"Zeiss SmartSEM": as_text(info)}}


def _scanimage(tiff: tifffile.TiffFile, series: Series) -> Fields:
    return {"maker": {"ScanImage": as_text(tiff.scanimage_metadata or series.key.description)}}


def _micro_manager(tiff: tifffile.TiffFile, series: Series) -> Fields:
    info = tiff.micromanager_metadata or {}
    return {"maker": {"Micro-Manager": as_text({k: info[k] for k in info if k != "IndexMap"})}}


# By tifffile's flag for each maker.
MAKERS: dict[str, Callable[[tifffile.TiffFile, Series], Fields]] = {
    "lsm": _lsm,
    "metaseries": _metaseries,
    "stk": _stk,
    "svs": _svs,
    "qpi": _qpi,
    "fei": _fei,
    "sem": _sem,
    "scanimage": _scanimage,
    "micromanager": _micro_manager,
}


def with_makers_fields(header: Header, tiff: tifffile.TiffFile, series: Series) -> Header:
    """The header with what a maker's tags add. OME's or ImageJ's calibration outranks theirs."""
    flag = next((flag for flag in MAKERS if getattr(tiff, f"is_{flag}")), None)
    if flag is None or (series.index is None and flag != "scanimage"):
        return header
    native = dict(header.native)
    if copied := [tag.astuple() for tag in series.key.tags if tag.code in COPIED_TAGS]:
        native["tiff"] = {"tags": copied}
    if tiff.filename.lower().endswith(OWN_SUFFIXES):
        native.setdefault("ome", {})
    if header.provenance:  # A result has the maker's tags, and all that they say in its own.
        return replace(header, native=native)
    fields = MAKERS[flag](tiff, series)
    theirs, edited = fields.pop("steps", {}), tiff.is_ome or tiff.is_imagej
    steps = theirs | header.steps if edited else header.steps | theirs
    fields = {key: value for key, value in fields.items() if not getattr(header, key)}
    return replace(header, steps=steps, native=native, **fields)
