package http

// Every Transport hands its requests to the host, which checks the grant and makes the connection.

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"syscall"
	"time"
)

func (t *Transport) RoundTrip(req *Request) (*Response, error) {
	if req.URL == nil || req.Header == nil || req.URL.Host == "" || req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		// Go words these errors itself, and serves the schemes of RegisterProtocol.
		return t.portRoundTrip(req)
	}
	defer req.closeBody()
	request, err := t.forHost(req)
	if err != nil {
		return nil, err
	}
	unpacks := !t.DisableCompression && req.Method != MethodHead && req.Header.Get("Accept-Encoding") == "" && req.Header.Get("Range") == ""
	if unpacks {
		request.Headers = append(request.Headers, [2]string{"Accept-Encoding", "gzip"})
	}
	reply, err := syscall.Heatshield.Send(request)
	if deadline, isSet := req.Context().Deadline(); err != nil && isSet && !time.Now().Before(deadline) {
		// No timer has fired while the host had the one thread.
		<-req.Context().Done()
		err = context.Cause(req.Context())
	}
	if err != nil {
		return nil, err
	}

	response := &Response{
		Status: fmt.Sprint(reply.Status, " ", StatusText(reply.Status)), StatusCode: reply.Status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: Header{}, Request: req,
		Body: io.NopCloser(bytes.NewReader(reply.Body)), ContentLength: int64(len(reply.Body)),
	}
	for _, header := range reply.Headers {
		response.Header.Add(header[0], header[1])
	}
	response.Header.Del("Transfer-Encoding")
	if req.Method == MethodHead {
		if response.ContentLength, err = strconv.ParseInt(response.Header.Get("Content-Length"), 10, 64); err != nil {
			response.ContentLength = -1
		}
	}
	if unpacks && len(reply.Body) > 0 && response.Header.Get("Content-Encoding") == "gzip" {
		if response.Body, err = gzip.NewReader(response.Body); err != nil {
			return nil, err
		}
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
		response.ContentLength, response.Uncompressed = -1, true
	}
	return response, nil
}

func (t *Transport) forHost(req *Request) (request syscall.HeatshieldRequest, err error) {
	if syscall.Heatshield.Send == nil {
		return request, syscall.HeatshieldTooEarly
	}
	// To go on would trust servers that the author meant to shut out.
	if c := t.TLSClientConfig; c != nil && req.URL.Scheme == "https" && (c.RootCAs != nil || len(c.Certificates) > 0 ||
		c.GetClientCertificate != nil || c.VerifyPeerCertificate != nil || c.VerifyConnection != nil) {
		return request, errors.New("heatshield makes the TLS connection, so a hook cannot bring CAs, checks or a client certificate; a private CA goes in the system's store or the agent's `ca_file`")
	}
	if req.Host != "" && req.Host != req.URL.Host {
		return request, errors.New("a hook cannot send another Host than that of the URL")
	}
	if fault := validateHeaders(req.Header); fault != "" {
		return request, errors.New("net/http: invalid header " + fault)
	}
	if err := context.Cause(req.Context()); err != nil {
		return request, err
	}

	request.Method = valueOrDefault(req.Method, MethodGet)
	request.URL = req.URL.Scheme + "://" + req.URL.Host + req.URL.RequestURI()
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		for _, value := range req.Header[name] {
			request.Headers = append(request.Headers, [2]string{name, value})
		}
	}
	if req.Body != nil {
		request.Body, err = io.ReadAll(req.Body)
	}
	if deadline, isSet := req.Context().Deadline(); isSet {
		request.Timeout = int64(max(time.Until(deadline), time.Millisecond))
	} else {
		request.Timeout = int64(t.ResponseHeaderTimeout)
	}
	return request, err
}
