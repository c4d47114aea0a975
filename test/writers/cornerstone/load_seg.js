// usage: node load_seg.js JOBS.json, once bundled
//
// Load each job's SEG onto its stack of images as OHIF does, and print how many voxels each segment has on each image.

import { readFileSync } from "node:fs";
import { adaptersSEG } from "@cornerstonejs/adapters";
import { metaData } from "@cornerstonejs/core";

const modules = new Map();
metaData.addProvider((type, imageId) => modules.get(imageId)?.[type]);

function register(imageId, image) {
  const { Rows: rows, Columns: columns, ImageOrientationPatient: cosines, PixelSpacing: spacing } = image;
  modules.set(imageId, {
    instance: image,
    generalSeriesModule: { seriesInstanceUID: image.SeriesInstanceUID, modality: "MR" },
    generalImageModule: { sopInstanceUID: image.SOPInstanceUID },
    imagePixelModule: { rows, columns, bitsAllocated: 16, samplesPerPixel: 1, pixelRepresentation: 0 },
    imagePlaneModule: {
      rows,
      columns,
      frameOfReferenceUID: image.FrameOfReferenceUID,
      imageOrientationPatient: cosines,
      imagePositionPatient: image.ImagePositionPatient,
      rowCosines: cosines.slice(0, 3),
      columnCosines: cosines.slice(3),
      rowPixelSpacing: spacing[0],
      columnPixelSpacing: spacing[1],
    },
  });
  return imageId;
}

async function voxelCounts({ seg, images }, job) {
  const imageIds = images.map((image, index) => register(`test:${job}-${index}`, image));
  const { labelMapImages } = await adaptersSEG.Cornerstone3D.Segmentation.createFromDICOMSegBuffer(
    imageIds,
    new Uint8Array(readFileSync(seg)).buffer,
    { metadataProvider: metaData },
  );
  const counts = {};
  for (const labelMap of labelMapImages.flat()) {
    for (const segment of labelMap.getPixelData().filter(Boolean)) {
      counts[segment] ??= imageIds.map(() => 0);
      counts[segment][imageIds.indexOf(labelMap.referencedImageId)] += 1;
    }
  }
  return counts;
}

Promise.all(JSON.parse(readFileSync(process.argv[2], "utf8")).map(voxelCounts)).then((counts) => {
  console.log(JSON.stringify(counts));
  process.exit();
});
