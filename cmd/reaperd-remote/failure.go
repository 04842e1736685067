package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/smithy-go"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"

	"github.com/reaperd/reaperd/internal/tool/remote/wire"
)

var errStrangeAnswer = failure("the backend's answer cannot be understood")

// knownCodes are the services' own names for the refusals that a person can mend. No other word of an answer is repeated,
// because a server can echo a token anywhere.
var knownCodes = []string{
	"AccessDenied", "AccessDeniedException", "AuthenticationFailed", "AuthorizationFailure", "AuthorizationHeaderMalformed",
	"AuthorizationPermissionMismatch", "ExpiredToken", "ExpiredTokenException", "InvalidAccessKeyId", "InvalidSignatureException",
	"InvalidToken", "PermanentRedirect", "RequestTimeTooSkewed", "SignatureDoesNotMatch", "SlowDown", "ThrottlingException",
	"UnrecognizedClientException",
}

func failure(message string) *wire.Failure { return &wire.Failure{Message: message} }

func noCredentials(message string) *wire.Failure {
	return &wire.Failure{Kind: wire.NoCredentials, Message: message}
}

// statusError is an HTTP status other than success.
type statusError int

func (s statusError) Error() string       { return http.StatusText(int(s)) }
func (s statusError) HTTPStatusCode() int { return int(s) }

// describe puts an error in reaperd's own words. It never uses the error's text, in which the libraries quote signed URLs and
// whatever the server said.
func describe(err error) *wire.Failure {
	if own, ok := errors.AsType[*wire.Failure](err); ok {
		return own
	}
	switch {
	case is[*oauth2.RetrieveError](err):
		return errNoGoogleCredentials
	case strings.Contains(err.Error(), "DefaultAzureCredential"): // Azure's library does not export the type of this error.
		return errNoAzureCredentials
	case httpStatus(err) >= http.StatusMultipleChoices:
		return describeRefusal(httpStatus(err), serviceCode(err))
	case is[*net.DNSError](err):
		return failure("the backend's host name cannot be resolved")
	case errors.Is(err, syscall.ECONNREFUSED):
		return failure("the backend refused the connection")
	case is[*tls.CertificateVerificationError](err):
		return failure("the backend's certificate is not trusted")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return failure("the backend's answer was cut off")
	case is[*net.OpError](err):
		return failure("the backend cannot be reached")
	}
	return errStrangeAnswer
}

func describeRefusal(status int, code string) *wire.Failure {
	detail := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	if slices.Contains(knownCodes, code) {
		detail = fmt.Sprintf("HTTP %d, %s", status, code)
	}
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		return noCredentials("the backend refused your credentials (" + detail + ")")
	}
	return failure("the backend answered with an error (" + detail + ")")
}

func is[Wanted error](err error) bool {
	_, ok := errors.AsType[Wanted](err)
	return ok
}

// httpStatus returns the status that the service answered with, or zero if the error has none.
func httpStatus(err error) int {
	var withStatus interface{ HTTPStatusCode() int }
	if errors.As(err, &withStatus) {
		return withStatus.HTTPStatusCode()
	}
	if google, ok := errors.AsType[*googleapi.Error](err); ok {
		return google.Code
	}
	if errors.Is(err, storage.ErrObjectNotExist) || errors.Is(err, storage.ErrBucketNotExist) {
		return http.StatusNotFound
	}
	if azure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return azure.StatusCode
	}
	return 0
}

func serviceCode(err error) string {
	if aws, ok := errors.AsType[smithy.APIError](err); ok {
		return aws.ErrorCode()
	}
	if azure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return azure.ErrorCode
	}
	return ""
}
