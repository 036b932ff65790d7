"""
MillinerError
└── ClientError
    ├── ServerUnreachable   no whole reply came, even after retries
    └── ServerError         the server replied with an error: see `status`, `code`, `row`, `field`
"""

from milliner_models.errors import MillinerError


class ClientError(MillinerError):
    pass


class ServerUnreachable(ClientError):
    code = "unreachable"


class ServerError(ClientError):
    def __init__(
        self,
        message: str,
        status: int = 0,
        *,
        code: str | None = None,
        row: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message, code=code, row=row, field=field)
        self.status = status
