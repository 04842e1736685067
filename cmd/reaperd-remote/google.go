package main

import (
	"context"
	"net/url"
	"os"

	"cloud.google.com/go/storage"
	"gocloud.dev/blob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/gcp"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

var errNoGoogleCredentials = noCredentials("there are no Google Cloud credentials, or they have expired")

func openGCS(ctx context.Context, address *url.URL) (*bucket, error) {
	tokens, err := googleTokens(ctx)
	if err != nil {
		return nil, errNoGoogleCredentials
	}
	client, err := gcp.NewHTTPClient(gcp.DefaultTransport(), tokens)
	if err != nil {
		return nil, err
	}
	opener := gcsblob.URLOpener{Client: client}
	blobs, err := opener.OpenBucketURL(ctx, address)
	if err != nil {
		return nil, errBadURL
	}
	var service *storage.Client
	blobs.As(&service)
	service.SetRetry(storage.WithMaxAttempts(attempts))
	return &bucket{name: address.Host, blobs: blobs, onlyIfUnchanged: onlyIfUnchangedInGCS}, nil
}

// googleTokens looks where the Pulumi CLI does: in two variables of Terraform's, and then in Google's usual places.
func googleTokens(ctx context.Context) (oauth2.TokenSource, error) {
	key := os.Getenv("GOOGLE_CREDENTIALS")
	if key != "" {
		//nolint:staticcheck // The warning is about keys from strangers. This one is the caller's own, and may be of any type.
		credentials, err := google.CredentialsFromJSON(ctx, []byte(key), storage.ScopeReadWrite)
		if err != nil {
			return nil, err
		}
		return credentials.TokenSource, nil
	}
	token := os.Getenv("GOOGLE_OAUTH_ACCESS_TOKEN")
	if token != "" {
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), nil
	}
	credentials, err := gcp.DefaultCredentials(ctx)
	if err != nil {
		return nil, err
	}
	return credentials.TokenSource, nil
}

func onlyIfUnchangedInGCS(attributes *blob.Attributes) hook {
	return func(as func(any) bool) error {
		var described storage.ObjectAttrs
		var object **storage.ObjectHandle
		if !attributes.As(&described) || !as(&object) {
			return errUnexpected
		}
		*object = (*object).If(storage.Conditions{GenerationMatch: described.Generation})
		return nil
	}
}
