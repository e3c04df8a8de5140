"""Each format in a bucket gives the bytes and the state of its local copy, also amid faults."""

import functools
import itertools
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import small_datasets
import token_files
from daemons import Daemon, has_ended, wait_for
from loading import AUGMENT, contents, load, write_images
from object_stores.records import one_pass, write_shards
from object_stores.server import QUICK_FAULTS
from PIL import Image
from shards import encoded

import feedd

OBJECT = r"^[^?]*$"  # a request that is no listing
DOCUMENTS = token_files.counting([30, 7, 52, 11, 40])

# Each function writes a dataset. It gives a function that opens it, at its folder's path or URL.
FORMATS = {}


def format_(write):
    FORMATS[write.__name__] = write


def small(kind, root):
    local = small_datasets.opener(kind, root / "set")
    (root / "set-link").unlink()
    path = local.args[0].relative_to(root / "set-link")
    return lambda at: local.func(f"{at}/set/{path}".removesuffix("/."), 2, **local.keywords)


for name in (
    *("image_folder", "manifest", "webdataset", "photos", "audio"),
    *("npy", "mds", "arrow", "parquet", "huggingface"),
):
    FORMATS[name] = functools.partial(small, getattr(small_datasets, name))


def shuffled(source, **options):
    return load(source, 2, shuffle=True, **options)


@format_
def paired_folders(root):
    write_images(root / "images", [f"city/{number}.png" for number in range(4)])
    (root / "masks/city").mkdir(parents=True)
    for number in range(4):
        Image.new("L", (8, 6), number).save(root / f"masks/city/{number}.png")
    return lambda at: shuffled(feedd.PairedFolders(f"{at}/images", f"{at}/masks"))


@format_
def folder_with_metadata(root):
    write_images(root, names := [f"{number}.png" for number in range(4)])
    rows = [f"{name},{number % 2}\n" for number, name in enumerate(names)]
    (root / "metadata.csv").write_text("file_name,label\n" + "".join(rows))
    return shuffled


@format_
def gzip_shards(root):
    pattern = write_shards(root, 2, 40, packed=True)
    return lambda at: load(f"{at}{pattern}", 20, shuffle=True, fields={"bin": feedd.Bytes()})


@format_
def parquet_file(root):
    table = pa.table({"image": [encoded(number) for number in range(6)], "label": range(6)})
    pq.write_table(table, root / "train.parquet", row_group_size=2)
    fields = {"image": feedd.Image(), "label": feedd.Int()}
    return lambda at: shuffled(f"{at}/train.parquet", fields=fields, transform=AUGMENT)


def tokens(write, name, root, **options):
    write(root / name)
    return lambda at: shuffled(feedd.Tokens(f"{at}/{name}", seq_len=8, **options))


def add_tokens(name, write, documents=DOCUMENTS, **options):
    FORMATS[f"tokens_{name}"] = functools.partial(
        tokens, lambda path: write(path, documents), name, **options
    )


add_tokens("flat.bin", token_files.flat, dtype="uint16")
add_tokens("llmc.bin", token_files.llmc)
add_tokens("array.npy", token_files.npy)
add_tokens("megatron", token_files.megatron, layout="packed")
add_tokens("litdata", functools.partial(token_files.litdata, per_chunk=2))
add_tokens("mds", token_files.mds, {"tokens": DOCUMENTS})
add_tokens("column.arrow", token_files.arrow, {"tokens": DOCUMENTS})
add_tokens("column.parquet", lambda path, rows: pq.write_table(pa.table({"tokens": rows}), path))


@format_
def mix_with_a_local_part(root):
    for name, first in ("near", 1), ("far", 1000):
        token_files.llmc(root / f"{name}.bin", token_files.counting([90], first))

    def mix(at):
        near, far = (feedd.Tokens(path, seq_len=8) for path in (root / "near.bin", f"{at}/far.bin"))
        return shuffled(feedd.Mix([(near, 1), (feedd.Split(far, fraction=(0, 0.8)), 2)]))

    return mix


@pytest.fixture(scope="module")
def shared_daemon(cache_dir):
    """This file's own, since its engines are killed."""
    with Daemon() as daemon:
        daemon.expects_faults = True
        yield daemon


@pytest.fixture(scope="module", params=FORMATS)
def dataset(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("local")
    return root, FORMATS[request.param](root)


def test_bytes_and_states_are_the_local_copys(dataset, minio, s3):
    root, open_at = dataset
    with open_at(root) as local, open_at(minio.upload(root)) as remote:
        assert remote.dataset.classes == local.dataset.classes
        first, states = [], []
        for loader in local, remote:
            first.append(contents([next(iter(loader))]))
            states.append(loader.state_dict())
        assert first[0] == first[1] and states[0] == states[1]
        local.load_state_dict(states[1])
        remote.load_state_dict(states[0])
        expected = [contents(local) for _ in range(2)]
        assert [contents(remote) for _ in range(2)] == expected and expected[1]
    assert s3.data_bytes


def test_faults_and_kills_change_nothing(dataset, minio, s3, fetchers, daemon, request):
    """So few requests might all be spared by chance, so the first fails for certain."""
    root, open_at = dataset
    number = list(FORMATS).index(request.node.callspec.params["dataset"])
    expected, engine = one_pass(open_at(root)), daemon.engine

    def kill_fetcher_and_then_engine():
        fetchers.kill()
        s3.fail(OBJECT, engine.kill, method="GET")

    s3.fail("", QUICK_FAULTS[number % len(QUICK_FAULTS)])
    s3.fail(OBJECT, kill_fetcher_and_then_engine, method="GET")
    s3.fail_share(0.05, seed=number)
    assert one_pass(open_at(minio.upload(root))) == expected
    assert has_ended(engine)
    wait_for(lambda: not fetchers.running(), "the fetchers to end")


def test_a_local_manifest_may_list_urls_and_files(folder, minio, s3, tmp_path):
    url, paths = minio.upload(folder), sorted(folder.glob("*/*"))

    def read(*bases):
        places = zip(itertools.cycle(bases), paths)
        rows = [f"{at}/{path.relative_to(folder)},{path.parent.name}\n" for at, path in places]
        (tmp_path / "list.csv").write_text("path,label\n" + "".join(rows))
        return one_pass(shuffled(tmp_path / "list.csv", transform=AUGMENT))

    assert read(folder, url) == read(folder)
    assert len({request.path for request in s3.data_log}) == len(paths) // 2


def test_a_manifests_root_may_be_a_url(folder, minio, s3, tmp_path):
    rows = [f"{path.relative_to(folder)} {path.parent.name[-1]}\n" for path in folder.glob("*/*")]
    (tmp_path / "list.txt").write_text("".join(rows))
    local, remote = (
        shuffled(feedd.Manifest(tmp_path / "list.txt", root=root))
        for root in (folder, minio.upload(folder))
    )
    with local, remote:
        assert contents(remote) == contents(local) and remote.state_dict() == local.state_dict()


@pytest.fixture(scope="module")
def odd_names(tmp_path_factory):
    """Of 2,500 images, most in one folder, whose listing takes three pages."""
    root = tmp_path_factory.mktemp("odd")
    write_images(root, ["a+b é/first.png", "100% &=/first.png"], size=(1, 1))
    marks = itertools.cycle([" ", "+", "%", "%20", "%2B", "é", "e\u0301", "猫", "&<", "#", "?"])
    for number, mark in zip(range(2498), marks, strict=False):
        shutil.copy(root / "100% &=/first.png", root / f"a+b é/{mark}{number}{mark}.png")
    return root


@pytest.mark.parametrize("store", ["s3", "hub"])
def test_a_long_listing_of_odd_keys_is_whole(odd_names, store, minio, request):
    server = request.getfixturevalue(store)
    url = (minio if store == "s3" else server).upload(odd_names)
    paths = {"path": feedd.Str(), "label": feedd.Int()}
    expected = one_pass(load(odd_names, 2500, fields=paths))
    assert one_pass(load(url, 2500, fields=paths)) == expected and len(expected[0][2]) == 2500
    some = {"sampler": range(0, 2500, 53), "fields": {"image": feedd.Image(), **paths}}
    assert one_pass(load(url, **some)) == one_pass(load(odd_names, **some))
