"""Reading, comparing and importing results."""

from typing import Annotated

from fastapi import Query
from starlette.datastructures import UploadFile

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model import orders
from benchfleet.orchestrator.model.answers import Done, Page
from benchfleet.orchestrator.model.options import (
    Compared,
    CompareOptions,
    ImportOptions,
    ImportOrigin,
    ResultQuery,
)
from benchfleet.orchestrator.model.public import adapter
from benchfleet.orchestrator.model.results import Imported, Result, ResultSet
from benchfleet.orchestrator.model.verdicts import Comparison
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.uploads import Importer, Upload
from benchfleet.orchestrator.web.calls import Call, needing
from benchfleet.orchestrator.web.queries import Limit, query_of
from benchfleet.orchestrator.web.routes import page_of, raw_body, router_for
from benchfleet.orchestrator.web.strictness import check_number_of_values

router = router_for("results")
Asked = Annotated[ResultQuery, query_of(ResultQuery)]
Importing = Annotated[Call, needing("imports.add_upload")]
Origin = Annotated[ImportOrigin, query_of(ImportOrigin)]
Options = Annotated[ImportOptions, query_of(ImportOptions)]
_BYTES_OF_A_COMMIT = 40  # An import may describe every commit of a clone.


@router.get("/results")
async def list_results(
    call: Annotated[Call, needing("results.page")],
    asked: Asked,
    after: Annotated[int, Query(ge=0, lt=1 << 63, description="The last page's `next`.")] = 0,
    limit: Limit = 100,
) -> Page[Result]:
    """List each series' latest result, or a run's, or all, in the order in which they came."""
    found = await call.run_shared(lambda lab: lab.results.page(asked, after, limit + 1))
    return page_of(found, limit)


@router.get("/result-set")
async def show_result_set(
    call: Annotated[Call, needing("results.find")], asked: Asked
) -> ResultSet:
    """Return the same results at once, in order of case, with each machine's headline figures."""
    return await call.run_shared(lambda lab: lab.results.find(asked))


@router.get("/comparisons/{what}")
async def compare(
    what: Compared,
    a: str,
    b: str,
    call: Annotated[Call, needing("comparisons.compare")],
    options: Annotated[CompareOptions, query_of(CompareOptions)],
) -> Comparison:
    """Compare stored results, as `benchfleet compare` does. Each change is b ÷ a − 1."""
    return await call.run_shared(lambda lab: lab.comparisons.compare(what, (a, b), options))


@router.post("/imports", status_code=201, openapi_extra=raw_body())
async def upload_file(
    call: Importing,
    name: Annotated[str, Query(max_length=200, description="The file's, such as bench.json.")],
    origin: Origin,
    options: Options,
) -> Imported:
    """Store a result file, as `benchfleet import` does. It needs the scope report."""
    details = Upload(name, None), origin, options, Importer()
    return await call.run_on_body(lambda lab, body: lab.imports.add_upload(body, *details))


@router.post("/imports/archive", status_code=201, openapi_extra=raw_body("multipart/form-data"))
async def upload_archive(
    call: Importing,
    name: Annotated[str, Query(max_length=4096, description="The path, for messages.")],
    member: Annotated[str, Query(max_length=4096, description="Its place in the archive.")],
    origin: Origin,
    options: Options,
) -> Imported:
    """Store a file or a folder of results out of the part `archive`, which is a gzipped tar.

    The part `importer` is JSON that describes the user's machine, and their clone's commits.
    """
    async with call.request.form(max_files=2, max_fields=0) as form:
        archive, described = form.get("archive"), form.get("importer")
        if not (isinstance(archive, UploadFile) and isinstance(described, UploadFile)):
            raise BadInput('the body needs two files, "archive" and "importer"')

        def store(lab: Lab) -> Imported:
            text = described.file.read()
            check_number_of_values(text, more=len(text) // _BYTES_OF_A_COMMIT)
            importer = adapter(Importer).validate_json(text, extra="forbid")
            upload = Upload(name, member)
            return lab.imports.add_upload(archive.file.read(), upload, origin, options, importer)

        return await call.run(store)


@router.post("/renames")
async def rename_case(
    asked: orders.Renaming, call: Annotated[Call, needing("imports.rename")]
) -> Done:
    """Join a renamed case to its old history. It needs the scope admin."""
    await call.run(lambda lab: lab.imports.rename(asked.old, asked.new, asked.project))
    return Done()
