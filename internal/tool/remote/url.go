package remote

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// Kind says how a backend is read.
type Kind int

// The kinds of backend.
const (
	// KindOther is a backend that this package cannot open, such as a folder or a database.
	KindOther Kind = iota
	KindBucket
	KindCloud
)

// errBadURL does not quote the URL, which may hold a password.
var errBadURL = errors.New("the backend's URL cannot be understood")

// harmlessParameters are those that say where a backend is, or how to write to it, and hold no secret.
var harmlessParameters = []string{
	"prefix",
	// S3
	"accelerate", "anonymous", "awssdk", "disableSSL", "disable_https", "dualstack", "endpoint", "fips", "hostname_immutable",
	"kmskeyid", "profile", "region", "request_checksum_calculation", "response_checksum_validation", "role", "s3ForcePathStyle",
	"ssetype", "use_path_style",
	// Google Cloud Storage
	"universe_domain",
	// Azure
	"cdn", "domain", "localemu", "protocol", "storage_account",
	// PostgreSQL
	"sslmode", "table",
}

// addressParameters hold an address of their own, which can have a password or a signature in it.
var addressParameters = []string{"endpoint", "domain"}

// KindOf tells the kind of backend from its URL.
func KindOf(address string) Kind {
	scheme, _, _ := strings.Cut(address, "://")
	switch scheme {
	case "s3", "gs", "azblob":
		return KindBucket
	case "http", "https":
		return KindCloud
	}
	return KindOther
}

// CleanURL returns what may be stored and printed of a remote backend's URL: its scheme, host and path, and the parameters that
// are known to hold no secret. Two spellings that differ only in their order of parameters or a final slash give the same result.
func CleanURL(address string) (string, error) {
	clean, query, err := splitURL(address)
	if err != nil {
		return "", err
	}
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return "", errBadURL
	}
	kept := url.Values{}
	for name, values := range parameters {
		if !slices.Contains(harmlessParameters, name) {
			continue
		}
		value := values[0]
		if slices.Contains(addressParameters, name) && value != "" {
			value, err = cleanAddress(value)
			if err != nil {
				return "", err
			}
		}
		kept.Set(name, value)
	}
	if len(kept) == 0 {
		return clean, nil
	}
	// A query may hold these two as they are, and people know their endpoint by sight.
	return clean + "?" + strings.NewReplacer("%3A", ":", "%2F", "/").Replace(kept.Encode()), nil
}

// cleanAddress cleans a parameter's value, which may be a URL or only a host and a port.
func cleanAddress(address string) (string, error) {
	const standInScheme = "none://"
	if strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://") {
		clean, _, err := splitURL(address)
		return clean, err
	}
	clean, _, err := splitURL(standInScheme + address)
	return strings.TrimPrefix(clean, standInScheme), err
}

// splitURL returns a URL's scheme, host and path as one text, and its query apart.
func splitURL(address string) (clean, query string, err error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme == "" || parsed.Host == "" || mayHidePassword(parsed) {
		return "", "", errBadURL
	}
	kept := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: strings.TrimRight(parsed.Path, "/")}
	if _, err := url.Parse(kept.String()); err != nil {
		return "", "", errBadURL
	}
	return kept.String(), parsed.RawQuery, nil
}

// mayHidePassword notices a password with an unescaped /, ? or # in it. The parser takes the start of such a password for a
// host or a port, and the rest, up to the @, for a path or a query.
func mayHidePassword(parsed *url.URL) bool {
	if parsed.User == nil && !strings.Contains(parsed.Host, ":") {
		return false
	}
	return strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@")
}
