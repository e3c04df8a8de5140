"""The loaders under comparison, and the cases that they are compared in."""

from dataclasses import dataclass, replace
from pathlib import Path

CASES = {
    "first": "First pass, random resized crop",
    "later": "Later epochs, random resized crop",
    "evaluation": "Later epochs, evaluation",
}


@dataclass(frozen=True)
class Contender:
    title: str
    loader: str  # MODULE.FUNCTION, in loaders/
    package: str = "feedd"  # whose version is reported
    environment: str | None = None  # in tests/requirements/peers/, if it needs its own
    daemon_flags: tuple[str, ...] = ()
    baseline: str = "feedd"  # ratios say how many times as fast that one is
    cases: tuple[str, ...] = tuple(CASES)
    default_sets: tuple[str, ...] = ("original", "q85", "12mp")
    charted: bool = True
    augments: bool = False  # beyond a crop and a flip
    mixes: bool = False
    has_small_quota: bool = False  # which holds a quarter of the data
    checkout: Path | None = None  # another one, whose build and loaders are run

    @property
    def is_feedd(self) -> bool:
        return self.package == "feedd"

    @property
    def version_label(self) -> str:
        return f"{self.package} in {self.checkout}" if self.checkout else self.package


OTHER = "@other"  # ends the name of a contender from another checkout


def build_of(checkout: Path) -> Path:
    return checkout / "build" / "main"


def entered(
    contenders: dict[str, Contender], names: list[str], against: Path | None
) -> dict[str, Contender]:
    """Those named. Against another checkout, only feedd's, each followed by its twin from there."""
    field = {}
    for name in names:
        contender = contenders[name]
        if against is None:
            field[name] = contender
        elif contender.is_feedd:
            field[name] = contender
            title = f"{contender.title} (other)"
            field[name + OTHER] = replace(contender, title=title, baseline=name, checkout=against)
    return field


def _lesser_simd_levels() -> list[str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    above = [("avx2", "avx512bw"), ("scalar", "avx2"), ("scalar", "asimd")]
    return [level for level, flag in above if flag in flags]


def _variant(title: str, *flags: str, **changes: object) -> Contender:
    contender = Contender(title, "pytorch.feedd_uint8", default_sets=("original",), charted=False)
    return replace(contender, daemon_flags=flags, **changes)


CONTENDERS = {
    "feedd": Contender("feedd", "pytorch.feedd_uint8"),
    "decode_image": Contender(
        "DataLoader, decode_image", "pytorch.decode_image_uint8", "torchvision"
    ),
    "pillow": Contender("DataLoader, Pillow", "pytorch.pillow_uint8", "PIL"),
    "pillow-draft": Contender(
        "DataLoader, Pillow draft", "pytorch.pillow_draft", "PIL", default_sets=("12mp",)
    ),
    "dali": Contender("DALI on CPU", "with_dali.load", "nvidia.dali", "dali"),
    "spdl": Contender("SPDL", "with_spdl.load", "spdl", "spdl"),
    "ffcv": Contender("FFCV", "with_ffcv.load", "ffcv", "ffcv"),
    **{
        f"feedd-{level}": _variant(f"feedd --simd {level}", f"--simd={level}")
        for level in _lesser_simd_levels()
    },
    "feedd-1-worker": _variant("feedd --workers 1", "--workers=1", cases=("later",)),
    "feedd-2-workers": _variant("feedd --workers 2", "--workers=2", cases=("later",)),
    "feedd-float32": _variant("feedd, float32", loader="pytorch.feedd_float32", cases=("later",)),
    "pillow-float32": _variant(
        "DataLoader, Pillow, float32",
        loader="pytorch.pillow_float32",
        package="PIL",
        baseline="feedd-float32",
        cases=("later",),
    ),
}

FORMAT_CONTENDERS = {
    "feedd": Contender("feedd, folder", "pytorch.feedd_uint8"),
    "feedd-tar": Contender("feedd, WebDataset", "packed.feedd_on_tar"),
    "webdataset": Contender(
        "webdataset", "packed.by_webdataset", "webdataset", baseline="feedd-tar"
    ),
    "feedd-mds": Contender("feedd, MDS", "packed.feedd_on_mds"),
    "streaming": Contender(
        "mosaicml-streaming", "packed.by_streaming", "streaming", baseline="feedd-mds"
    ),
    "feedd-arrow": Contender("feedd, Hugging Face", "packed.feedd_on_arrow"),
    "datasets": Contender("datasets", "packed.by_datasets", "datasets", baseline="feedd-arrow"),
}

CACHE_CONTENDERS = {
    "feedd": Contender('feedd, `cache="decoded"`', "pytorch.feedd_decoded"),
    "feedd-channels-last": Contender(
        "The same, channels last", "pytorch.feedd_decoded_interleaved"
    ),
    "feedd-encoded": Contender('feedd, `cache="encoded"`', "pytorch.feedd_encoded"),
    "feedd-uncached": Contender("feedd, no cache", "pytorch.feedd_uint8"),
    **{name: CONTENDERS[name] for name in ("decode_image", "dali", "spdl", "ffcv")},
    "tensors": Contender("DataLoader, tensors in memory", "pytorch.tensors_in_memory", "torch"),
    "ffcv-raw": Contender("FFCV, raw pixels", "with_ffcv.load_raw", "ffcv", "ffcv"),
}


def _recipe(name: str, title: str, package: str, *, mixes: bool) -> dict[str, Contender]:
    function = f"recipes.{name.replace('-', '_')}"
    ours = Contender(f"{title}, feedd", f"{function}_by_feedd", baseline=f"{name}-feedd")
    ours = replace(ours, augments=True, mixes=mixes)
    stock = replace(ours, title=f"{title}, stock", loader=function, package=package)
    return {f"{name}-feedd": ours, name: stock}


RECIPE_CONTENDERS = {
    **_recipe("torchvision", "torchvision's recipe", "torchvision", mixes=True),
    **_recipe("timm-default", "timm's default", "timm", mixes=False),
    **_recipe("timm-randaugment", "timm's RandAugment", "timm", mixes=True),
}

SCRIPT_CONTENDERS = {
    "stock": Contender("PyTorch", "scripts.stock", "torch"),
    "feedd": Contender("feedd", "scripts.with_feedd"),
}

TOKEN_CONTENDERS = {
    "feedd": Contender("feedd", "tokens.feedd_windows"),
    "nanogpt": Contender("memmap, as in nanoGPT", "tokens.as_in_nanogpt", "numpy"),
    "numpy": Contender("memmap, one gather", "tokens.one_gather", "numpy"),
    "dataloader": Contender("DataLoader, int64 from workers", "tokens.wide_from_workers", "torch"),
    "dataloader-uint16": Contender(
        "DataLoader, uint16 from workers", "tokens.narrow_from_workers", "torch"
    ),
    "feedd-packed": Contender("feedd, packed, with extras", "tokens.feedd_packed"),
    "feedd-mix": Contender("feedd, a Mix of two", "tokens.feedd_mix"),
}

PHOTO_TABLE_CONTENDERS = {
    "feedd": FORMAT_CONTENDERS["feedd"],
    "feedd-pyarrow": Contender("feedd, Parquet by pyarrow", "tables.feedd_on_pyarrow_photos"),
    "feedd-datasets": Contender("feedd, Parquet by datasets", "tables.feedd_on_datasets_photos"),
    "feedd-polars": Contender("feedd, Parquet by Polars", "tables.feedd_on_polars_photos"),
    "feedd-duckdb": Contender("feedd, Parquet by DuckDB", "tables.feedd_on_duckdb_photos"),
    "datasets": Contender("datasets with DataLoader", "tables.photos_by_datasets", "datasets"),
}

ROW_CONTENDERS = {
    "feedd-npy": Contender("feedd, .npy", "tables.feedd_on_npy"),
    "feedd-arrow": Contender("feedd, Arrow", "tables.feedd_on_arrow"),
    "feedd-lz4": Contender("feedd, LZ4 Feather", "tables.feedd_on_lz4"),
    "feedd-parquet": Contender("feedd, Parquet", "tables.feedd_on_parquet"),
    "numpy": Contender("memmap, array[rows]", "tables.numpy_indexing", "numpy"),
    "numpy-take": Contender("memmap, take()", "tables.numpy_take", "numpy"),
    "tensors": Contender("DataLoader(TensorDataset)", "tables.tensor_dataset", "torch"),
}

WINDOW_CONTENDERS = {name: TOKEN_CONTENDERS[name] for name in ("feedd", "numpy")}

TABLE_CONTENDERS = PHOTO_TABLE_CONTENDERS | ROW_CONTENDERS


def _remote(title: str, loader: str, baseline: str = "", **changes: object) -> Contender:
    return replace(Contender(title, f"remote.{loader}", baseline=baseline), **changes)


REMOTE_CONTENDERS = {
    "feedd-local-tar": _remote("feedd, local shards", "feedd_local_shards"),
    "feedd-tar": _remote("feedd, shards", "feedd_shards", "feedd-local-tar"),
    "feedd-local-images": _remote("feedd, local JPEGs", "feedd_local_images"),
    "feedd-images": _remote("feedd, single JPEGs", "feedd_images", "feedd-local-images"),
    "feedd-ranks": _remote("feedd, four ranks", "feedd_ranks"),
    "feedd-quota": _remote("feedd, 4x the quota", "feedd_shards", has_small_quota=True),
    "feedd-quota-blocks": _remote(
        "feedd, 4x the quota, shuffle_block=16", "feedd_shards_in_blocks", has_small_quota=True
    ),
    "webdataset": _remote("webdataset", "by_webdataset", "feedd-tar", package="webdataset"),
    "streaming": _remote("mosaicml-streaming", "by_streaming", "feedd-tar", package="streaming"),
    "litdata": _remote("LitData", "by_litdata", "feedd-tar", package="litdata"),
    "s3torchconnector": _remote(
        "s3torchconnector", "by_s3torchconnector", "feedd-tar", package="s3torchconnector"
    ),
}
