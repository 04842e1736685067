package pulumi

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// unknownEndpoint stands for an address that cannot be noted, since it cannot be told apart from a secret in it.
const unknownEndpoint = "unknown"

// endpointIn returns the address of S3 that the variables name, without any secret. It is empty if they name none.
func endpointIn(variables map[string]string) string {
	if tool.IsTrue(variables["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"]) {
		return ""
	}
	return cleanEndpoint(cmp.Or(variables["AWS_ENDPOINT_URL_S3"], variables["AWS_ENDPOINT_URL"]))
}

func cleanEndpoint(address string) string {
	if address == "" {
		return ""
	}
	clean, err := remote.CleanURL(address)
	if err != nil || tool.Clip(clean) != clean {
		return unknownEndpoint
	}
	return tool.Clip(clean)
}

// endpointFileIn returns the AWS configuration file, or nothing if the variables leave it no say in the address of S3.
func endpointFileIn(variables map[string]string, directory string) string {
	file := variables["AWS_CONFIG_FILE"]
	switch {
	case endpointIn(variables) != "", tool.IsTrue(variables["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"]), file == os.DevNull:
		return ""
	case file == "":
		return tool.Below(variables["HOME"], ".aws/config")
	case filepath.IsAbs(file):
		return tool.Absolute(file)
	}
	return tool.Below(directory, file)
}

// withConfiguredEndpoint returns the run's backend, with the address of S3 that its AWS configuration names.
func withConfiguredEndpoint(run *report.Run) report.Backend {
	backend := run.Backend
	path := backend.EndpointFile
	backend.EndpointFile = ""
	if path == "" || !takesEndpointFromEnvironment(backend) {
		return backend
	}
	folder := storage.Folder{Path: filepath.Dir(path), UID: run.UID}
	config, file, err := storage.Decode(folder, filepath.Base(path), decodeAWSConfig)
	if storage.UnlessAbsent(err) != nil || changedSinceStart(file, run) {
		backend.Endpoint = unknownEndpoint
		return backend
	}
	address, _ := url.Parse(backend.URL) // It has just been parsed.
	backend.Endpoint = config.endpointOf(cmp.Or(address.Query().Get("profile"), backend.Profile, "default"))
	return backend
}

// callersEndpoint returns the address of S3 at which the caller would look for the backend.
func callersEndpoint(backend report.Backend) string {
	variables, _ := tool.OwnEnvironment(placeVariables) // It cannot fail.
	directory, _ := os.Getwd()                          // Without it, a relative path leads to no file.
	own := placeFrom(variables, directory, uint32(os.Geteuid())).Backend
	backend.Profile = cmp.Or(backend.Profile, own.Profile) // The caller's counts only where the run had none.
	backend.Endpoint = own.Endpoint
	backend.EndpointFile = own.EndpointFile
	return withConfiguredEndpoint(&report.Run{UID: uint32(os.Geteuid()), Backend: backend}).Endpoint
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
	switch backend.Endpoint {
	case unknownEndpoint:
		return fmt.Errorf("%w: the deploy's cannot be read, or its AWS config has changed since it began", tool.ErrOtherEndpoint)
	case callersEndpoint(backend):
		return nil
	case "":
		return fmt.Errorf("%w: the deploy had none, so set AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true", tool.ErrOtherEndpoint)
	}
	return fmt.Errorf("%w: set AWS_ENDPOINT_URL_S3 to %s, as the deploy had it", tool.ErrOtherEndpoint, backend.Endpoint)
}
