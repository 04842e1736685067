package remote

import (
	"context"
	"io"
	"strings"

	"github.com/reaperd/reaperd/internal/tool/remote/wire"
)

// Object describes one key of a bucket.
type Object = wire.Object

// AWS names the profile and the region that a run used. Where one is empty, the caller's own applies.
type AWS struct {
	Profile string
	Region  string
}

// Store is an open bucket. It is not safe for concurrent use.
//
// Its calls together may wait 12 s for the backend, and then all give ErrTimeout. The time between calls does not count.
type Store struct {
	session *session
	bucket  string
}

// OpenBucket opens an s3, gs or azblob URL as the Pulumi CLI does. Keys are relative to the URL's path and prefix.
func OpenBucket(ctx context.Context, url string, aws AWS) (*Store, error) {
	return openStore(ctx, wire.Request{Operation: wire.OpenBucket, URL: url, Profile: aws.Profile, Region: aws.Region})
}

// OpenSSTHome opens the bucket in which SST keeps the state of an account and a region.
func OpenSSTHome(ctx context.Context, aws AWS) (*Store, error) {
	return openStore(ctx, wire.Request{Operation: wire.OpenSSTHome, Profile: aws.Profile, Region: aws.Region})
}

func openStore(ctx context.Context, request wire.Request) (*Store, error) {
	session, response, err := open(ctx, request)
	if err != nil {
		return nil, err
	}
	return &Store{session: session, bucket: response.Bucket}, nil
}

// Bucket returns the bucket's name.
func (s *Store) Bucket() string { return s.bucket }

// List returns what lies directly in a folder, with whole keys. The key of a folder ends with a slash.
// A folder that does not exist is empty, but a bucket that does not exist is an error.
func (s *Store) List(folder string) ([]Object, error) {
	if folder != "" && !strings.HasSuffix(folder, "/") {
		folder += "/"
	}
	response, err := s.session.call(wire.Request{Operation: wire.List, Key: folder})
	return response.Objects, err
}

// Stat describes a key.
func (s *Store) Stat(key string) (Object, error) {
	response, err := s.session.call(wire.Request{Operation: wire.Stat, Key: key})
	return response.Object, err
}

// Open streams a key's bytes as they are stored. The stream lasts until the next Open.
func (s *Store) Open(key string) (io.ReadCloser, Object, error) { return s.session.get(key) }

// Delete removes an object that Open or Stat returned. It gives ErrChanged if the key has been written since.
func (s *Store) Delete(object Object) error {
	_, err := s.session.change(wire.Request{Operation: wire.Delete, Key: object.Key, IfVersion: object.Version})
	return err
}

// Put writes JSON to a key of SST's home. No other bucket can be written to. It gives ErrChanged unless the key still is the
// object to be replaced, which Open or Stat returned, or is absent if that is nil.
func (s *Store) Put(key string, content []byte, replaces *Object) (Object, error) {
	request := wire.Request{Operation: wire.Put, Key: key, Data: content}
	if replaces != nil {
		request.IfVersion = replaces.Version
	}
	response, err := s.session.change(request)
	return response.Object, err
}

// Close ends the program.
func (s *Store) Close() error {
	s.session.close()
	return nil
}
