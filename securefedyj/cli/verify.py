"""securefedyj verify"""

from argparse import Namespace

from securefedyj.cli.console import print_line
from securefedyj.infra.gate import keys
from securefedyj.infra.gate.certificate import CERTIFICATE_FILE, Certificate
from securefedyj.infra.storage.files import read_bounded
from securefedyj.parameters import MAX_FILE_BYTES
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.stored import as_written, decode

NO_CERTIFICATE = (
    "A federated fit writes it beside params.json: copy both, or name it with --certificate. "
    "A simulation has none, and neither has a fit of the first release."
)


def verify(arguments: Namespace) -> None:
    roster = keys.load_roster(arguments.roster)
    parameters_file = read_bounded(arguments.parameters, MAX_FILE_BYTES, "Name the params.json of a fit.")
    decode(parameters_file, str(arguments.parameters))
    path = arguments.certificate or arguments.parameters.with_name(CERTIFICATE_FILE)
    certificate = Certificate.parse(read_bounded(path, MAX_FILE_BYTES, NO_CERTIFICATE), str(path))
    statement = certificate.statement

    certificate.check_signatures(str(path))
    if statement.roster != roster.fingerprint:
        raise InputError(
            f"{path} was signed by the roster {statement.roster}, and {arguments.roster} is {roster.fingerprint}. "
            "Name the roster that the federation had at the time of the fit."
        )
    # The second form lets a file pass whose line ends or spaces an editor or git has changed.
    if not (certificate.covers(parameters_file) or certificate.covers(as_written(parameters_file))):
        raise InputError(
            f"{arguments.parameters} is not the file that was signed as version {statement.version}. "
            "It was changed, or comes from another fit. Do not use it."
        )
    print_line(f'Verified: version {statement.version}, a fit of the dataset "{statement.dataset}".')
    print_line(f"Signed by all of the roster {roster.fingerprint}: {', '.join(roster.names)}.")
