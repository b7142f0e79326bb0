package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// fixedTime dates every file. It is the earliest that a zip archive can hold.
var fixedTime = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// archive holds the command line for one platform, under the name in program.
type archive struct {
	file
	platform platform
	program  string
}

func (r *release) archives(ctx context.Context) ([]archive, error) {
	license, err := os.ReadFile(filepath.Join(r.source, "LICENSE"))
	if err != nil {
		return nil, err
	}
	var archives []archive
	for _, p := range r.platforms {
		binary, err := r.compile(ctx, p)
		if err != nil {
			return nil, err
		}
		program, extension, pack := "fairlead", ".tar.gz", writeTarGz
		if system, _, _ := p.parts(); system == "windows" {
			program, extension, pack = "fairlead.exe", ".zip", writeZip
		}
		var packed bytes.Buffer
		if err := pack(&packed, []file{{program, 0o755, binary}, {"LICENSE", 0o644, license}}); err != nil {
			return nil, err
		}
		name := "fairlead-" + r.version + "-" + p.suffix() + extension
		archives = append(archives, archive{file{name: name, content: packed.Bytes()}, p, program})
	}
	return archives, nil
}

func writeTarGz(w io.Writer, files []file) error {
	compressor := gzip.NewWriter(w)
	packer := tar.NewWriter(compressor)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: fixedTime}
		if err := packer.WriteHeader(header); err != nil {
			return err
		}
		if _, err := packer.Write(f.content); err != nil {
			return err
		}
	}
	return errors.Join(packer.Close(), compressor.Close())
}

func writeZip(w io.Writer, files []file) error {
	packer := zip.NewWriter(w)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: fixedTime}
		header.SetMode(f.mode)
		entry, err := packer.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.content); err != nil {
			return err
		}
	}
	return packer.Close()
}
