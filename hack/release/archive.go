package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// fixedTime dates every file. It is the earliest that a zip archive can hold.
var fixedTime = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// writeArchives writes one archive for each platform, and their sums as sha256sum -c reads them.
func (r *release) writeArchives(ctx context.Context) error {
	license, err := os.ReadFile(filepath.Join(r.source, "LICENSE"))
	if err != nil {
		return err
	}
	var sums strings.Builder
	for _, p := range r.platforms {
		binary, err := r.compile(ctx, p)
		if err != nil {
			return err
		}
		program, extension, pack := "fairlead", ".tar.gz", writeTarGz
		if system, _, _ := p.parts(); system == "windows" {
			program, extension, pack = "fairlead.exe", ".zip", writeZip
		}
		name, sum := "fairlead-"+r.version+"-"+p.suffix()+extension, sha256.New()
		err = r.write(name, func(w io.Writer) error {
			return pack(io.MultiWriter(w, sum), []file{{program, 0o755, binary}, {"LICENSE", 0o644, license}})
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sum.Sum(nil), name)
	}
	return r.write("SHA256SUMS", func(w io.Writer) error {
		_, err := io.WriteString(w, sums.String())
		return err
	})
}

func writeTarGz(w io.Writer, files []file) error {
	compressor := gzip.NewWriter(w)
	archive := tar.NewWriter(compressor)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: fixedTime}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressor.Close())
}

func writeZip(w io.Writer, files []file) error {
	archive := zip.NewWriter(w)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: fixedTime}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
