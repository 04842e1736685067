package pulumi

import (
	"cmp"
	"fmt"
	"net/url"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
)

// unknownEndpoint stands for an address that cannot be noted, since it cannot be told apart from a secret in it.
const unknownEndpoint = "unknown"

// endpointIn returns the address of S3 that the variables name, without any secret. It is empty if they name none.
func endpointIn(variables map[string]string) string {
	address := cmp.Or(variables["AWS_ENDPOINT_URL_S3"], variables["AWS_ENDPOINT_URL"])
	if address == "" || tool.IsTrue(variables["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"]) {
		return ""
	}
	clean, err := remote.CleanURL(address)
	if err != nil || tool.Clip(clean) != clean {
		return unknownEndpoint
	}
	return clean
}

// takesEndpointFromEnvironment reports whether the backend is an S3 bucket whose URL names no endpoint.
func takesEndpointFromEnvironment(backend report.Backend) bool {
	address, err := url.Parse(backend.URL)
	return err == nil && address.Scheme == "s3" && address.Query().Get("endpoint") == ""
}

// checkEndpoint returns an error if the caller's environment leads to another S3 server than the run's did. A bucket of
// the same name there says nothing about the run's stack. reaperd does not switch to the run's endpoint by itself,
// since that would send the caller's credentials to a server for which they were not meant.
func checkEndpoint(backend report.Backend) error {
	if !takesEndpointFromEnvironment(backend) {
		return nil
	}
	own, _ := tool.OwnEnvironment(placeVariables) // It cannot fail.
	switch backend.Endpoint {
	case unknownEndpoint:
		return fmt.Errorf("%w: the deploy's AWS_ENDPOINT_URL cannot be understood", tool.ErrOtherEndpoint)
	case endpointIn(own):
		return nil
	case "":
		return fmt.Errorf("%w: unset AWS_ENDPOINT_URL and AWS_ENDPOINT_URL_S3, as the deploy had neither", tool.ErrOtherEndpoint)
	}
	return fmt.Errorf("%w: set AWS_ENDPOINT_URL_S3 to %s, as the deploy had it", tool.ErrOtherEndpoint, backend.Endpoint)
}
