package storage

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The limits are for each user, so that nobody's files delay the reading of another's.
const (
	// readTimeout bounds one call. A dead network mount blocks even a stat.
	readTimeout = 3 * time.Second
	// decodeTimeout bounds the decoding of one file. It goes on after that, and the next call gets its result.
	decodeTimeout = 10 * time.Second
	// maxReaders bounds the reads under way, and so the threads that a dead mount can hold.
	maxReaders = 8
	// maxRemembered bounds the memory, in bytes, that the results of decoding hold. entrySize is the least for one file.
	maxRemembered = 4 << 20
	entrySize     = 512
)

var errSlow = errors.New("the files took too long to read")

// allowance is one user's share of the reading.
type allowance struct {
	// readers holds a token for each read under way.
	readers chan struct{}
	// overdue counts those of them that have been given up on.
	overdue atomic.Int32

	// decoding is held while a file is decoded, which bounds the memory and spares a second decoding of the same file.
	decoding sync.Mutex

	remembering sync.Mutex
	byPath      map[string]decoding
	size        int
}

// decoding is what became of one version of a file.
type decoding struct {
	version string
	value   Decoded
	err     error
	size    int
}

var allowances = struct {
	sync.Mutex
	byUser map[uint32]*allowance
}{byUser: map[uint32]*allowance{}}

func allowanceOf(uid uint32) *allowance {
	allowances.Lock()
	defer allowances.Unlock()
	if allowances.byUser[uid] == nil {
		allowances.byUser[uid] = &allowance{readers: make(chan struct{}, maxReaders), byPath: map[string]decoding{}}
	}
	return allowances.byUser[uid]
}

// inTime gives up on a read after the timeout, and leaves it to finish by itself.
func inTime[T any](uid uint32, timeout time.Duration, read func() (T, error)) (T, error) {
	var none T
	allowed := allowanceOf(uid)
	if allowed.overdue.Load() >= maxReaders {
		return none, errSlow
	}
	expired := time.After(timeout)
	select {
	case allowed.readers <- struct{}{}:
	case <-expired:
		return none, errSlow
	}
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		r := result{err: errors.New("the files could not be decoded")}
		defer func() {
			_ = recover() // A decoder's fault on one user's file must not end the daemon of all.
			<-allowed.readers
			done <- r
		}()
		r.value, r.err = read()
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-expired:
		allowed.overdue.Add(1)
		go func() {
			<-done
			allowed.overdue.Add(-1)
		}()
		return none, errSlow
	}
}

func decodeFile[T Decoded](folder Folder, key string, decoder func(io.Reader) (T, error)) (T, Object, error) {
	type result struct {
		value  T
		object Object
	}
	found, err := inTime(folder.UID, decodeTimeout, func() (result, error) {
		// The file is opened every time, so that the user's permissions are checked every time.
		file, object, err := folder.open(key, unix.S_IFREG, mayRead)
		if err != nil {
			return result{}, err
		}
		defer file.Close()
		outcome := allowanceOf(folder.UID).decodeOnce(file.Name(), object.Version, func() (Decoded, error) { return decoder(file) })
		value, isSameDecoder := outcome.value.(T)
		if !isSameDecoder {
			outcome.err = ErrDamaged
		}
		if outcome.err != nil {
			return result{object: object}, folder.failure(key, outcome.err)
		}
		return result{value: value, object: object}, nil
	})
	return found.value, found.object, err
}

func (a *allowance) decodeOnce(path, version string, decode func() (Decoded, error)) decoding {
	earlier := a.recall(path)
	if earlier.version == version {
		return earlier
	}
	a.decoding.Lock()
	defer a.decoding.Unlock()
	earlier = a.recall(path) // Another reader may have just decoded it.
	if earlier.version == version {
		return earlier
	}
	value, err := decode()
	outcome := decoding{version: version, value: value, err: err, size: entrySize + len(path) + value.Size()}
	// A failure of the disk or the network may pass, but one of the content lasts until the file changes.
	if err == nil || errors.Is(err, ErrDamaged) || errors.Is(err, ErrTooLarge) {
		a.remember(path, outcome)
	}
	return outcome
}

func (a *allowance) recall(path string) decoding {
	a.remembering.Lock()
	defer a.remembering.Unlock()
	return a.byPath[path]
}

func (a *allowance) remember(path string, outcome decoding) {
	a.remembering.Lock()
	defer a.remembering.Unlock()
	a.size += outcome.size - a.byPath[path].size
	a.byPath[path] = outcome
	// Entries are dropped in the map's random order. The files are read in the same order each time, so dropping the
	// oldest would always drop the one that is needed next.
	for other, forgotten := range a.byPath {
		if a.size <= maxRemembered {
			break
		}
		a.size -= forgotten.size
		delete(a.byPath, other)
	}
}
