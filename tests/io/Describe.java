import ij.ImagePlus;
import ij.io.Opener;
import ij.measure.Calibration;

/** Prints what ImageJ makes of each file, as a line of fields separated by tabs. */
public class Describe {
    public static void main(String[] paths) {
        for (String path : paths) {
            ImagePlus image = new Opener().openImage(path);
            Calibration c = image.getCalibration();
            int last = image.getStackSize();
            Object[] fields = {
                image.getNFrames(), image.getNSlices(), image.getNChannels(),
                c.pixelWidth, c.pixelHeight, c.pixelDepth, c.getUnit().replace('\u00b5', 'u'),
                c.frameInterval, c.getTimeUnit(),
                c.getCValue((double) image.getStack().getProcessor(last).getf(3, 2)),
                image.getStack().getShortSliceLabel(last),
                image.getInfoProperty().contains("\"model\": \"fusion\""),
            };
            for (Object field : fields) System.out.print(field + "\t");
            System.out.println();
        }
        System.exit(0);
    }
}
