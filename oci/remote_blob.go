package oci

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/crdsplit/crdsplit/internal/transport"
)

// smallBlob is the size up to which a blob is read before it is uploaded, so
// that it leaves in one write with its request's headers.
const smallBlob = 128 << 10

func (r *remoteRepository) streaming(ctx context.Context, label string) context.Context {
	return transport.WithBody(r.scoped(ctx), transport.Body{Name: label, Stream: true})
}

func (r *remoteRepository) hasBlob(ctx context.Context, b blob) (bool, error) {
	exists, err := r.api.Blobs().Exists(r.scoped(ctx), b.Descriptor)
	return exists, r.explain(ctx, err)
}

func (r *remoteRepository) openBlob(ctx context.Context, b blob) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(r.streaming(ctx, b.label))
	download := &blobDownload{ctx: ctx, cancel: cancel, from: r, blob: b}
	if err := r.client.opts.Connection.Retry.Repeat(ctx, download.connect); err != nil {
		cancel()
		return nil, err
	}
	return verifying(download, b, r.mismatch()), nil
}

// blobDownload reads a blob, and carries on where it was if the connection breaks.
type blobDownload struct {
	ctx    context.Context
	cancel context.CancelFunc
	from   *remoteRepository
	blob   blob

	// body is nil after a break.
	body   io.ReadCloser
	offset int64
}

func (d *blobDownload) connect() error {
	body, err := d.from.api.Blobs().Fetch(d.ctx, d.blob.Descriptor)
	if err != nil {
		return d.from.explain(d.ctx, err)
	}
	// oras-go returns a Seeker if the registry serves ranges.
	if seeker, ok := body.(io.Seeker); ok {
		_, err = seeker.Seek(d.offset, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, body, d.offset)
	}
	if err != nil {
		defer body.Close()
		return d.from.explain(d.ctx, err)
	}
	d.body = body
	return nil
}

func (d *blobDownload) Read(p []byte) (n int, err error) {
	err = d.from.client.opts.Connection.Retry.Repeat(d.ctx, func() error {
		if d.body == nil {
			if err := d.connect(); err != nil {
				return err
			}
		}
		n, err = d.body.Read(p)
		d.offset += int64(n)
		if _, broken := errors.AsType[*transport.InterruptedError](err); !broken {
			return err
		}
		defer d.body.Close()
		d.body = nil
		if n > 0 {
			return nil // The caller gets these bytes, and the next read connects again.
		}
		return err
	})
	return n, err
}

// Close only cancels, since net/http may close an upload's body during a read.
func (d *blobDownload) Close() error {
	d.cancel()
	return nil
}

func (r *remoteRepository) putBlob(ctx context.Context, b blob, from blobSource) error {
	return r.client.opts.Connection.Retry.Repeat(ctx, func() error {
		// A source that fails ends the upload with its own error, which is not this registry's fault.
		ctx, sourceFailed := context.WithCancelCause(ctx)
		defer sourceFailed(nil)
		err := r.upload(ctx, b, from, sourceFailed)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case sessionLost(err):
			return &transport.InterruptedError{Host: r.address.host, Err: r.explainPush(ctx, err)}
		}
		return r.explainPush(ctx, err)
	})
}

// upload makes one attempt, in a session of its own.
func (r *remoteRepository) upload(ctx context.Context, b blob, from blobSource, sourceFailed func(error)) error {
	open := func() (io.ReadCloser, error) {
		content, err := openForUpload(ctx, b, from, sourceFailed)
		if err != nil {
			sourceFailed(err)
		}
		return content, err
	}
	sibling, fromRegistry := from.(*remoteRepository)
	label := b.label
	if fromRegistry {
		label = "" // The download is reported, and the upload keeps pace with it.
	}
	uploading := r.streaming(ctx, label)

	if fromRegistry && sibling.address.host == r.address.host {
		err := r.api.Mount(uploading, b.Descriptor, sibling.address.path, open)
		// A registry that will not mount should offer an upload instead, but some refuse.
		if response, ok := errors.AsType[*errcode.ErrorResponse](err); !ok || response.Method == http.MethodPut {
			return err
		}
	}
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	return r.api.Blobs().Push(uploading, b.Descriptor, content)
}

func openForUpload(ctx context.Context, b blob, from blobSource, failed func(error)) (io.ReadCloser, error) {
	if b.Size <= smallBlob {
		data, err := readBlob(ctx, from, b)
		return io.NopCloser(bytes.NewReader(data)), err
	}
	content, err := from.openBlob(ctx, b)
	if err != nil {
		return nil, err
	}
	return &uploadBody{content: content, failed: failed}, nil
}

// uploadBody tells of its source's failure, which net/http would report as the upload's.
type uploadBody struct {
	content io.ReadCloser
	failed  func(error)
	closed  atomic.Bool
}

func (u *uploadBody) Read(p []byte) (int, error) {
	n, err := u.content.Read(p)
	// A read fails too when the upload has given up and closed the source.
	if err != nil && !errors.Is(err, io.EOF) && !u.closed.Load() {
		u.failed(err)
	}
	return n, err
}

func (u *uploadBody) Close() error {
	u.closed.Store(true)
	return u.content.Close()
}

// sessionLost reports whether an upload must start over, because the registry
// has forgotten its session or the session's token has expired.
func sessionLost(err error) bool {
	response, ok := errors.AsType[*errcode.ErrorResponse](err)
	if !ok || response.Method != http.MethodPut {
		return false
	}
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusNotFound, http.StatusRequestedRangeNotSatisfiable:
		return true
	}
	return false
}
