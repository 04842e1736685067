package pulumi

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

const (
	// maxToken bounds the memory that a read takes. Long strings are shortened first, so only rubbish has such a token.
	maxToken = 256 << 10
	// maxDescribed bounds the pending operations that are named.
	maxDescribed = 100
	// maxResources bounds the resources that are compared with the pending creates.
	maxResources = 100_000
)

// ReadState reads a checkpoint in a folder or a bucket. The CLI rewrites it whole before and after each step.
func ReadState(store storage.Store, key string) (tool.State, storage.Object, error) {
	state, object, err := storage.Decode(store, key, DecodeState)
	state.Modified = object.Modified
	return state, object, err
}

// DecodeState reads a checkpoint, {"checkpoint": {"latest": DEPLOYMENT}}, or an export, {"deployment": DEPLOYMENT}.
// It holds one token in memory at a time, and keeps nothing of a resource but its type and its name.
func DecodeState(content io.Reader) (tool.State, error) {
	source := &watchedReader{source: content}
	unpacked, err := storage.Unpack(source)
	if err != nil {
		return tool.State{}, err
	}
	defer unpacked.Close()
	digest := sha256.New()
	whole := &io.LimitedReader{R: io.TeeReader(unpacked, digest), N: storage.MaxObject + 1}
	d := &stateDecoder{content: &shortener{source: whole}}
	d.tokens = jsontext.NewDecoder(d, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	err = d.readDocument()
	switch {
	case source.err != nil:
		return tool.State{}, source.err
	case whole.N == 0:
		return tool.State{}, fmt.Errorf("%w (%d MiB)", storage.ErrTooLarge, storage.MaxObject>>20)
	case err != nil:
		return tool.State{}, storage.ErrDamaged
	}
	digest.Sum(d.state.Digest[:0])
	return d.state, nil
}

// watchedReader keeps a failure of the disk or the network apart from one of the content.
type watchedReader struct {
	source io.Reader
	err    error
}

func (r *watchedReader) Read(buffer []byte) (int, error) {
	count, err := r.source.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return count, err
}

type stateDecoder struct {
	content io.Reader
	tokens  *jsontext.Decoder
	// read counts the bytes that the tokens have been given.
	read  int64
	state tool.State
	// resources holds a hash of each resource's URN. Pulumi writes the resources before the pending operations.
	resources []uint64
}

var urnSeed = maphash.MakeSeed()

// Read gives the content to the tokens, within the limit.
func (d *stateDecoder) Read(buffer []byte) (int, error) {
	if d.read-d.tokens.InputOffset() > maxToken {
		return 0, storage.ErrDamaged
	}
	count, err := d.content.Read(buffer[:min(len(buffer), maxToken/4)])
	d.read += int64(count)
	return count, err
}

// fields says how to read each field that is not to be skipped.
type fields map[string]func() error

func (d *stateDecoder) readDocument() error {
	found := false
	deployment := func() error {
		found = true
		return d.readObject(fields{
			"resources":          d.readResources,
			"pending_operations": func() error { return d.readEach('[', d.readOperation) },
		})
	}
	checkpoint := func() error {
		found = true // A new stack has no "latest".
		return d.readObject(fields{"latest": deployment})
	}
	if err := d.readObject(fields{"checkpoint": checkpoint, "deployment": deployment}); err != nil {
		return err
	}
	_, err := d.tokens.ReadToken()
	if !errors.Is(err, io.EOF) || !found {
		return storage.ErrDamaged
	}
	return nil
}

func (d *stateDecoder) readResources() error {
	wanted := fields{"urn": func() error {
		var urn string
		err := d.readText(&urn)
		if len(d.resources) < maxResources {
			d.resources = append(d.resources, maphash.String(urnSeed, urn))
		}
		return err
	}}
	return d.readEach('[', func() error { return d.readObject(wanted) })
}

func (d *stateDecoder) readOperation() error {
	var kind, urn string
	err := d.readObject(fields{
		"type":     func() error { return d.readText(&kind) },
		"resource": func() error { return d.readObject(fields{"urn": func() error { return d.readText(&urn) }}) },
	})
	d.state.Pending++
	if kind == "creating" {
		d.state.Creates++
	}
	if len(d.state.Operations) == maxDescribed {
		return err
	}
	operation := describeOperation(kind, urn)
	d.state.Operations = append(d.state.Operations, operation)
	if kind == "creating" && slices.Contains(d.resources, maphash.String(urnSeed, urn)) {
		d.state.CreatesInState = append(d.state.CreatesInState, operation.Name)
	}
	return err
}

// describeOperation reads urn:pulumi:STACK::PROJECT::PARENT-TYPE$TYPE::NAME.
func describeOperation(kind, urn string) report.Operation {
	operation := report.Operation{Operation: tool.Clip(kind)}
	parts := strings.SplitN(urn, "::", 4)
	if len(parts) == 4 {
		operation.Type = tool.Clip(parts[2][strings.LastIndexByte(parts[2], '$')+1:])
		operation.Name = tool.Clip(parts[3])
	}
	return operation
}

func (d *stateDecoder) readText(text *string) error {
	token, err := d.tokens.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '"' {
		return storage.ErrDamaged
	}
	*text = token.String()
	return nil
}

func (d *stateDecoder) readObject(wanted fields) error {
	return d.readEach('{', func() error {
		var name string
		if err := d.readText(&name); err != nil {
			return err
		}
		read := wanted[name]
		if read != nil {
			return read()
		}
		return d.tokens.SkipValue()
	})
}

// readEach calls read for every element of an array or an object. A null has none.
func (d *stateDecoder) readEach(opening jsontext.Kind, read func() error) error {
	token, err := d.tokens.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != opening {
		return storage.ErrDamaged
	}
	for next := d.tokens.PeekKind(); next != '}' && next != ']'; next = d.tokens.PeekKind() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err = d.tokens.ReadToken()
	return err
}
