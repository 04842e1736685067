package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"gocloud.dev/blob"

	"github.com/reaperd/reaperd/internal/tool/remote/wire"
)

// maxListed ends a listing that a server pages for ever. No folder of locks or stacks comes near it.
const maxListed = 20_000

// attempts is how often a call is tried. The libraries' defaults retry for so long that reaperd would report a time-out
// and not the real error.
const attempts = 2

var (
	errBadURL     = failure("the storage library does not accept the backend's URL or settings")
	errNoBucket   = failure("the bucket does not exist")
	errLongList   = failure(fmt.Sprintf("the backend lists more than %d keys in one folder", maxListed))
	errNoSuchKey  = &wire.Failure{Kind: wire.NotFound, Message: "the bucket has no such key"}
	errKeyChanged = &wire.Failure{Kind: wire.Changed, Message: "the key has changed since it was read"}
)

// hook is a callback that the storage library runs before a request. Its argument gives access to the request in the
// types of the cloud's own SDK, so that the hook can change it.
type hook = func(as func(any) bool) error

// bucket is the part that S3, Google Cloud Storage and Azure share.
type bucket struct {
	name  string
	blobs *blob.Bucket
	// onlyIfUnchanged makes a delete conditional on the object still being the one described.
	onlyIfUnchanged func(*blob.Attributes) hook
	// beforeList may be nil.
	beforeList hook
	// write is nil for all but SST's home. It must fail unless the key has the ETag, or is absent if that is empty.
	write func(ctx context.Context, key string, content []byte, etag string) error
}

// openBucket opens a URL as the Pulumi CLI does, which puts its keys below the URL's prefix parameter and then its path.
func openBucket(ctx context.Context, address, awsProfile, awsRegion string) (*bucket, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return nil, errBadURL
	}
	query := parsed.Query()
	prefix := query.Get("prefix")
	query.Del("prefix")
	parsed.RawQuery = query.Encode()
	folder := strings.TrimLeft(parsed.Path, "/")
	if folder != "" {
		prefix += strings.TrimSuffix(folder, "/") + "/"
	}

	var b *bucket
	switch parsed.Scheme {
	case "s3":
		b, err = openS3(ctx, parsed, awsProfile, awsRegion)
	case "gs":
		b, err = openGCS(ctx, parsed)
	case "azblob":
		b, err = openAzure(ctx, parsed)
	default:
		err = errBadURL
	}
	if err != nil {
		return nil, err
	}
	b.blobs = blob.PrefixedBucket(b.blobs, prefix)
	return b, nil
}

func (b *bucket) list(ctx context.Context, folder string) ([]wire.Object, error) {
	var objects []wire.Object
	listing := b.blobs.List(&blob.ListOptions{Prefix: folder, Delimiter: "/", BeforeList: b.beforeList})
	for len(objects) <= maxListed {
		entry, err := listing.Next(ctx)
		switch {
		case err == io.EOF: //nolint:errorlint // An error that wraps io.EOF is a dropped connection, and not the end of the list.
			return objects, nil
		case httpStatus(err) == http.StatusNotFound:
			return nil, errNoBucket
		case err != nil:
			return nil, err
		case !strings.HasPrefix(entry.Key, folder):
			return nil, errStrangeAnswer
		}
		objects = append(objects, wire.Object{Key: entry.Key, Size: entry.Size, Modified: entry.ModTime, IsFolder: entry.IsDir})
	}
	return nil, errLongList
}

// explainMissing turns a 404 into errNoSuchKey only if the bucket can be listed. A missing bucket gives the same status, and so
// does any web server. The library's own NotFound is of no use here: it also covers Google's 403 and Azure's unknown hosts.
func (b *bucket) explainMissing(ctx context.Context, key string, err error) error {
	if httpStatus(err) != http.StatusNotFound {
		return err
	}
	if _, err := b.list(ctx, key); err != nil {
		return err
	}
	return errNoSuchKey
}

func (b *bucket) attributes(ctx context.Context, key string) (*blob.Attributes, error) {
	attributes, err := b.blobs.Attributes(ctx, key)
	if err != nil {
		return nil, b.explainMissing(ctx, key, err)
	}
	if attributes.ETag == "" {
		return nil, errStrangeAnswer
	}
	return attributes, nil
}

func (b *bucket) stat(ctx context.Context, key string) (wire.Object, error) {
	attributes, err := b.attributes(ctx, key)
	if err != nil {
		return wire.Object{}, err
	}
	return wire.Object{Key: key, Size: attributes.Size, Modified: attributes.ModTime, Version: attributes.ETag}, nil
}

func (b *bucket) get(ctx context.Context, key string) (io.ReadCloser, error) {
	body, err := b.blobs.NewReader(ctx, key, nil)
	if err != nil {
		return nil, b.explainMissing(ctx, key, err)
	}
	return body, nil
}

// delete removes a key if it still has that version. Besides making the request conditional, it compares the version
// first, because some services that imitate S3 ignore the condition or refuse it.
func (b *bucket) delete(ctx context.Context, key, version string) error {
	attributes, err := b.attributes(ctx, key)
	if err != nil {
		return err
	}
	if attributes.ETag != version {
		return errKeyChanged
	}
	err = b.blobs.DeleteWithOptions(ctx, key, &blob.DeleteOptions{BeforeDelete: b.onlyIfUnchanged(attributes)})
	if httpStatus(err) == http.StatusNotImplemented {
		err = b.blobs.Delete(ctx, key)
	}
	if lostRace(err) {
		return errKeyChanged
	}
	return b.explainMissing(ctx, key, err)
}

// put writes a key if it still has that version, or does not exist if the version is empty. Like delete, it also
// compares the version first.
func (b *bucket) put(ctx context.Context, key string, content []byte, version string) (wire.Object, error) {
	if b.write == nil {
		return wire.Object{}, errUnexpected
	}
	current, err := b.stat(ctx, key)
	if err != nil && !errors.Is(err, errNoSuchKey) {
		return wire.Object{}, err
	}
	if current.Version != version {
		return wire.Object{}, errKeyChanged
	}
	err = b.write(ctx, key, content, version)
	if lostRace(err) || httpStatus(err) == http.StatusNotFound {
		return wire.Object{}, errKeyChanged
	}
	if err != nil {
		return wire.Object{}, err
	}
	return b.stat(ctx, key)
}

// lostRace reports whether a conditional request was refused because another came first.
func lostRace(err error) bool {
	status := httpStatus(err)
	return status == http.StatusPreconditionFailed || status == http.StatusConflict
}
