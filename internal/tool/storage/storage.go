// Package storage reads the places where tools keep their state, on behalf of the user who ran them. A folder and a bucket
// are both a [Store].
//
// Every path here was chosen by another process. So a read gives only what that user could have read themselves, takes a
// bounded time, and returns errors that quote no content.
package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/reaperd/reaperd/internal/tool/remote"
)

const (
	// MaxObject bounds any object, both as it is stored and unpacked.
	MaxObject = 256 << 20
	// maxSmallFile bounds a lock, a project file and a login.
	maxSmallFile = 1 << 20
)

// Object describes one key of a store. Its Version changes whenever its content does.
type Object = remote.Object

// Store is a [Folder] or a [remote.Store]. Keys are paths with slashes. A missing key gives fs.ErrNotExist.
type Store interface {
	// List returns what lies directly in a folder, with whole keys. A folder that does not exist is empty.
	List(folder string) ([]Object, error)
	Stat(key string) (Object, error)
	Open(key string) (io.ReadCloser, Object, error)
	// Delete removes an object, unless it has changed since it was read. It then gives [remote.ErrChanged].
	Delete(object Object) error
	// Put replaces an object that has not changed since it was read, or with nil creates one that does not exist.
	Put(key string, content []byte, replaces *Object) (Object, error)
	Close() error
}

// ErrDamaged stands in for a decoder's error, which would quote the content.
var ErrDamaged = errors.New("it is damaged, or in an unknown format")

// ErrTooLarge is wrapped by the errors of content that passes a limit.
var ErrTooLarge = errors.New("it is larger than reaperd reads")

// Decoded is what a decoder makes of an object.
type Decoded interface {
	// Size is roughly the memory that it holds, in bytes.
	Size() int
}

// Decode runs the decoder over an object. A file is decoded once for each change, and a key must always get the same decoder.
func Decode[T Decoded](store Store, key string, decoder func(io.Reader) (T, error)) (T, Object, error) {
	if folder, isFolder := store.(Folder); isFolder {
		return decodeFile(folder, key, decoder)
	}
	var none T
	content, object, err := store.Open(key)
	if err != nil {
		return none, Object{}, err
	}
	defer content.Close()
	decoded, err := decoder(content)
	if err != nil {
		return none, object, fmt.Errorf("%s: %w", key, err)
	}
	return decoded, object, nil
}

// ReadSmall returns content that is no larger than a lock or a settings file may be.
func ReadSmall(content io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(content, maxSmallFile+1))
	if len(data) > maxSmallFile {
		return nil, fmt.Errorf("%w (%d MiB)", ErrTooLarge, maxSmallFile>>20)
	}
	return data, err
}

// Fields is small JSON content, of which the struct T names the fields to keep.
type Fields[T any] struct {
	Value T
	size  int
}

// Size is that of the content, which the fields cannot much exceed.
func (f Fields[T]) Size() int { return f.size }

// DecodeFields is a decoder for small JSON content, which may be compressed.
func DecodeFields[T any](content io.Reader) (Fields[T], error) {
	unpacked, err := Unpack(content)
	if err != nil {
		return Fields[T]{}, err
	}
	defer unpacked.Close()
	data, err := ReadSmall(unpacked)
	if err != nil {
		return Fields[T]{}, err
	}
	fields := Fields[T]{size: len(data)}
	if json.Unmarshal(data, &fields.Value) != nil {
		return Fields[T]{}, ErrDamaged
	}
	return fields, nil
}

// ReadFields reads a small JSON object into a struct that names the fields to keep.
func ReadFields[T any](store Store, key string) (T, Object, error) {
	fields, object, err := Decode(store, key, DecodeFields[T])
	return fields.Value, object, err
}

// UnlessAbsent drops the error of a key that does not exist.
func UnlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
