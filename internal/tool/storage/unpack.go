package storage

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

// maxWindow bounds the memory that a zstd stream may ask for. It is what Pulumi's encoder uses.
const maxWindow = 8 << 20

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
)

// Unpack undoes gzip or zstd. It goes by the first bytes, since SST stores compressed objects under their plain names.
func Unpack(content io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(content)
	start, err := buffered.Peek(len(zstdMagic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(start, gzipMagic):
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, ErrDamaged
		}
		return unpacked, nil
	case bytes.HasPrefix(start, zstdMagic):
		unpacked, err := zstd.NewReader(buffered,
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, ErrDamaged
		}
		return unpacked.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}
