package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/reaperd/reaperd/internal/tool/remote/wire"
)

const (
	// partSize is the most that one Read returns.
	partSize = 256 << 10
	// windDown is how long a call may go on after reaperd has hung up. Cancelling ends Azure's `az` in that time.
	windDown = 500 * time.Millisecond
)

var (
	errOtherRelease = failure("reaperd and reaperd-remote are of different releases; install both again")
	errUnexpected   = failure("reaperd-remote was asked for something that this backend does not offer")
)

// server holds the one backend that is open: a bucket, or Pulumi Cloud.
type server struct {
	bucket *bucket
	cloud  *cloud
	// reading is the body that Get has opened.
	reading io.ReadCloser
}

// serve answers until its input ends. The time limit is reaperd's, which closes that input when it stops waiting or dies.
func serve(input io.Reader, output io.Writer) {
	ctx, cancel := context.WithCancel(limitAzureAttempts(context.Background()))
	defer cancel()
	requests := make(chan wire.Request)
	go func() {
		receive(input, requests)
		cancel()
		time.Sleep(windDown)
		os.Exit(1) // Not every library gives up when its context is cancelled.
	}()

	var s server
	responses := json.NewEncoder(output)
	for request := range requests {
		response, err := s.answer(ctx, request)
		if err != nil {
			response = wire.Response{Failure: describe(err)}
		}
		if responses.Encode(response) != nil {
			return
		}
	}
}

func receive(input io.Reader, requests chan<- wire.Request) {
	defer close(requests)
	decoder := json.NewDecoder(input)
	for {
		var request wire.Request
		if decoder.Decode(&request) != nil {
			return
		}
		requests <- request
	}
}

func (s *server) answer(ctx context.Context, request wire.Request) (response wire.Response, err error) {
	defer func() {
		// The storage library panics on a listing that lacks a field.
		if recover() != nil {
			err = errStrangeAnswer
		}
	}()
	switch {
	case request.Version != wire.Version:
		return response, errOtherRelease
	case request.Operation == wire.Read && s.reading != nil:
		return s.readPart()
	case s.bucket != nil:
		return s.answerForBucket(ctx, request)
	case s.cloud != nil:
		return s.answerForCloud(ctx, request)
	}
	return s.open(ctx, request)
}

func (s *server) open(ctx context.Context, request wire.Request) (response wire.Response, err error) {
	switch request.Operation {
	case wire.OpenBucket:
		s.bucket, err = openBucket(ctx, request.URL, request.Profile, request.Region)
	case wire.OpenSSTHome:
		s.bucket, err = openSSTHome(ctx, request.Profile, request.Region)
	case wire.OpenCloud:
		s.cloud, err = openCloud(request.URL)
	default:
		err = errUnexpected
	}
	if s.bucket != nil {
		response.Bucket = s.bucket.name
	}
	return response, err
}

func (s *server) answerForBucket(ctx context.Context, request wire.Request) (response wire.Response, err error) {
	switch request.Operation {
	case wire.List:
		response.Objects, err = s.bucket.list(ctx, request.Key)
	case wire.Stat:
		response.Object, err = s.bucket.stat(ctx, request.Key)
	case wire.Get:
		s.stopReading()
		// If the key is written between the two calls, the version is the older one, so a later change is refused.
		response.Object, err = s.bucket.stat(ctx, request.Key)
		if err == nil {
			s.reading, err = s.bucket.get(ctx, request.Key)
		}
	case wire.Delete:
		err = s.bucket.delete(ctx, request.Key, request.IfVersion)
	case wire.Put:
		response.Object, err = s.bucket.put(ctx, request.Key, request.Data, request.IfVersion)
	default:
		err = errUnexpected
	}
	return response, err
}

func (s *server) answerForCloud(ctx context.Context, request wire.Request) (response wire.Response, err error) {
	switch request.Operation {
	case wire.Get:
		s.stopReading()
		s.reading, err = s.cloud.get(ctx, request.Key)
	case wire.Post:
		err = s.cloud.post(ctx, request.Key)
	default:
		err = errUnexpected
	}
	return response, err
}

func (s *server) readPart() (wire.Response, error) {
	part, err := io.ReadAll(io.LimitReader(s.reading, partSize))
	if err != nil {
		return wire.Response{}, err
	}
	return wire.Response{Data: part, End: len(part) < partSize}, nil
}

func (s *server) stopReading() {
	if s.reading != nil {
		s.reading.Close()
		s.reading = nil
	}
}
